"""Jobs and their steps.

Both keep the app label `releases`, under which their tables, permissions and admin URLs were released. So their
migrations are in that app.
"""

from typing import Any, Self

from django.db import models

from stardust_mcp.access.resource import Resource
from stardust_mcp.access.scope import GrantType, Scope
from stardust_mcp.catalog.models import App
from stardust_mcp.core.models import Leased
from stardust_mcp.dispatch.work import Work
from stardust_mcp.fleet.models import Node
from stardust_mcp.jobs.handlers import handler_for
from stardust_mcp.protocol.tools import DataResult


class Job(Resource, Work, Leased):
    class Kind(models.TextChoices):
        BUILD = "build", "build"
        PACKAGE = "package", "package"
        INSTALL = "install", "install"
        ROLLOUT = "rollout", "rollout"
        ROLLBACK = "rollback", "rollback"
        PIPELINE = "pipeline", "pipeline"
        START = "start", "start"
        STOP = "stop", "stop"
        RESTART = "restart", "restart"

    class Status(models.TextChoices):
        SUBMITTED = "submitted", "submitted"
        RUNNING = "running", "running"
        SUCCEEDED = "succeeded", "succeeded"
        FAILED = "failed", "failed"
        ROLLED_BACK = "rolled_back", "rolled back"
        ROLLBACK_FAILED = "rollback_failed", "rollback failed"
        CANCELLED = "cancelled", "cancelled"
        INTERRUPTED = "interrupted", "interrupted"

    OPEN = (Status.SUBMITTED, Status.RUNNING)
    APP_KINDS = (Kind.START, Kind.STOP, Kind.RESTART)

    followed_with = "job_get"
    resource_type = "job"
    grant_paths = {GrantType.PROJECT: "app__project_id", GrantType.APP: "app_id"}

    kind = models.CharField(max_length=8, choices=Kind)
    app = models.ForeignKey(App, models.CASCADE, related_name="jobs")
    deploy = models.ForeignKey(
        "releases.DeploySet",
        models.CASCADE,
        null=True,
        related_name="jobs",
        help_text="Empty when it spans several of the app's.",
    )
    pipeline = models.ForeignKey("releases.Pipeline", models.CASCADE, null=True, related_name="runs")
    branch = models.CharField(max_length=200, blank=True)
    pushed_commit = models.CharField(max_length=64, blank=True)
    version = models.ForeignKey("releases.Version", models.SET_NULL, null=True, related_name="jobs")
    config_version = models.PositiveIntegerField(null=True)
    fingerprint = models.CharField(max_length=64, db_index=True, help_text="The same for a repeat of the request.")
    queue_position = models.BigIntegerField(null=True, db_column="turn", help_text="Empty while it awaits approval.")
    status = models.CharField(max_length=16, choices=Status, default=Status.SUBMITTED, db_index=True)
    message = models.TextField(blank=True)
    warnings = models.TextField(blank=True, default="", db_default="", help_text="One to a line. Masked.")
    cancelled_by = models.CharField(max_length=200, blank=True)
    create_time = models.DateTimeField("submitted", auto_now_add=True)
    started_time = models.DateTimeField("started", null=True)
    finished_time = models.DateTimeField("finished", null=True)

    class Meta:
        app_label = "releases"

    def __str__(self) -> str:
        return f"{self.kind.capitalize()} {self.pk}"

    @classmethod
    def covered_by(cls, scope: Scope, level: int) -> models.Q:
        """A grant on the app covers its starts and stops, but not its builds and installs."""
        by_app = scope.covering({GrantType.APP: "app_id"}, level) & models.Q(kind__in=cls.APP_KINDS)
        return scope.covering({GrantType.PROJECT: "app__project_id"}, level) | by_app

    @property
    def subject(self) -> Resource:
        """What the request named."""
        return handler_for(self).subject

    @property
    def receipt(self) -> dict[str, Any]:
        return {"job_id": self.pk, **({"run_id": self.pk} if self.pipeline_id else {}), "status": self.status}

    @property
    def end(self) -> DataResult:
        return DataResult(self.receipt | {"message": self.message}, is_error=self.status != self.Status.SUCCEEDED)

    @property
    def acts_on(self) -> list[Resource]:
        return [self.subject, *Node.objects.filter(pk__in=self.steps.values("node"))]

    @classmethod
    def withdraw(cls, rows: models.QuerySet[Self], by: str) -> None:
        """A running job ends as well, since its further steps have not begun."""
        rows.filter(status__in=cls.OPEN, cancelled_by="").update(cancelled_by=by[:200])


class Step(models.Model):
    class Kind(models.TextChoices):
        BUILD = "Build", "build"
        DEPLOY = "Deploy", "install"
        ROLLBACK = "Rollback", "rollback"  # undoes an earlier step of the same job
        START = "Start", "start"
        STOP = "Stop", "stop"
        RESTART = "Restart", "restart"

    class Status(models.TextChoices):
        PENDING = "Pending", "pending"
        RUNNING = "Running", "running"
        SUCCESS = "Success", "success"
        FAILED = "Failed", "failed"
        SKIPPED = "Skipped", "skipped"
        CANCELLED = "Cancelled", "cancelled"

    job = models.ForeignKey(Job, models.CASCADE, related_name="steps")
    kind = models.CharField(max_length=8, choices=Kind)
    batch = models.PositiveIntegerField(help_text="The steps of one batch run side by side.")
    node = models.ForeignKey(Node, models.SET_NULL, null=True, related_name="+")
    needs_grant = models.BooleanField(default=False, help_text="The token needs a grant on the node itself.")
    install = models.ForeignKey("releases.Install", models.SET_NULL, null=True, related_name="steps")
    version = models.ForeignKey("releases.Version", models.SET_NULL, null=True, related_name="steps")
    status = models.CharField(max_length=10, choices=Status, default=Status.PENDING)
    message = models.TextField(blank=True)
    log = models.TextField(blank=True, help_text="Masked, and cut to its end.")
    before = models.JSONField(null=True, help_text="What to return to. Stored before the node is changed.")
    started_time = models.DateTimeField("started", null=True)
    finished_time = models.DateTimeField("finished", null=True)

    class Meta:
        app_label = "releases"
        ordering = ["pk"]

    def __str__(self) -> str:
        return f"{self.get_kind_display().capitalize()} on {self.node or 'a removed node'}"

    @property
    def target_key(self) -> tuple[int, int | None, int | None]:
        """The same for a step and for the rollback step that undoes it."""
        return self.batch, self.node_id, self.install_id
