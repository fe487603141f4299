"""Jobs and their steps.

Both keep the app label `releases`, under which their tables, permissions and admin URLs were released. So their
migrations are in that app.
"""

from typing import Any, Self

from django.db import models

from stardust_mcp.access.resource import Resource
from stardust_mcp.access.scope import ALL, MANAGE, GrantType, Level, Scope
from stardust_mcp.catalog.models import App
from stardust_mcp.changes.models import Change
from stardust_mcp.core.fields import EncryptedTextField, LinesField, json_property
from stardust_mcp.core.id_sets import PLATFORM, all_among, split_ids
from stardust_mcp.core.models import Leased
from stardust_mcp.core.wakeups.triggers import Watch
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
        RUNBOOK = "runbook", "runbook"
        FILE_EDIT = "edit", "file edit"
        REVERT = "revert", "revert"
        PLAN = "plan", "plan"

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
    SCRIPT_KINDS = (Kind.RUNBOOK, Kind.FILE_EDIT, Kind.REVERT)

    followed_with = "job_get"
    resource_type = "job"
    grant_paths = {GrantType.PROJECT: "app__project_id", GrantType.APP: "app_id"}

    kind = models.CharField(max_length=8, choices=Kind)
    title = models.CharField(
        max_length=200, blank=True, default="", db_default="", help_text="If its subject does not say enough."
    )
    app = models.ForeignKey(App, models.CASCADE, null=True, related_name="jobs", help_text="Empty for one on nodes.")
    spec_json = EncryptedTextField(
        blank=True, default="", db_default="", help_text="What its handler needs for all the steps."
    )
    locks = LinesField(default=list, db_default="", help_text="What it changes, if that is not its app or its set.")
    change = models.OneToOneField(Change, models.SET_NULL, null=True, related_name="job")
    plan_step = models.ForeignKey("Step", models.SET_NULL, null=True, related_name="submitted_jobs")
    projects = models.TextField(default="", db_default="", help_text="The ids of those that a plan touches.")
    is_plan_undo = models.BooleanField(default=False, db_default=False, help_text="Lost rights do not stop it.")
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

    spec = json_property("spec_json")

    class Meta:
        app_label = "releases"

    def __str__(self) -> str:
        return f"{self.get_kind_display().capitalize()} {self.pk}"

    @classmethod
    def covered_by(cls, scope: Scope, level: int) -> models.Q:
        """What was done at `shell` takes `shell` to see, since its log may hold anything."""
        with_shell = models.Q(auth_level=Level.SHELL, kind__in=cls.SCRIPT_KINDS)
        granted = (cls._granted(scope, level) & ~with_shell) | (
            cls._granted(scope, max(level, Level.SHELL)) & with_shell
        )
        return granted | cls._plans_of(scope)

    @classmethod
    def _plans_of(cls, scope: Scope) -> models.Q:
        """A plan holds its steps' results, so like a command it is for its sender and for the projects' admins."""
        managed = scope.project_ids(MANAGE)
        by_role = models.Q(pk__isnull=False) if ALL in managed else all_among("projects", managed)
        return models.Q(kind=cls.Kind.PLAN) & (cls.asked_by(scope.actor) | by_role)

    @classmethod
    def _granted(cls, scope: Scope, level: int) -> models.Q:
        """A grant on the app does not cover its builds and installs. A job without an app takes all of its nodes."""
        by_app = scope.covering({GrantType.APP: "app_id"}, level)
        by_app &= models.Q(kind__in=[*cls.APP_KINDS, *cls.SCRIPT_KINDS])
        covered = Node.objects.filter(Node.covered_by(scope, level))
        steps = Step.objects.filter(job=models.OuterRef("pk"), node__isnull=False)
        by_nodes = models.Q(models.Exists(steps), ~models.Exists(steps.exclude(node__in=covered)), app=None)
        return scope.covering({GrantType.PROJECT: "app__project_id"}, level) | by_app | by_nodes

    @property
    def project_ids(self) -> set[int]:
        if self.projects:
            return split_ids(self.projects)
        if self.app:
            return {self.app.project_id}
        return set(self.steps.filter(node__isnull=False).values_list("node__project", flat=True)) or {PLATFORM}

    @property
    def subject(self) -> Resource | None:
        """What the request named, unless it named nodes."""
        return handler_for(self).subject

    @property
    def receipt(self) -> dict[str, Any]:
        ids = {"job_id": self.pk, "run_id": self.pipeline_id and self.pk, "change_id": self.change_id}
        return {name: pk for name, pk in ids.items() if pk} | {"status": self.status}

    @property
    def end(self) -> DataResult:
        return DataResult(self.receipt | {"message": self.message}, is_error=self.status != self.Status.SUCCEEDED)

    @property
    def acts_on(self) -> list[Resource]:
        return list(filter(None, [self.subject, *Node.objects.filter(pk__in=self.steps.values("node"))]))

    @classmethod
    def withdraw(cls, rows: models.QuerySet[Self], by: str) -> None:
        """A running job ends as well, since its further steps have not begun. A plan's way back goes on."""
        rows.filter(status__in=cls.OPEN, cancelled_by="", is_plan_undo=False).update(cancelled_by=by[:200])


class Step(models.Model):
    class Kind(models.TextChoices):
        BUILD = "Build", "build"
        RELEASE = "Release", "release"  # the set's release command
        DEPLOY = "Deploy", "install"
        VERIFY = "Verify", "verify"  # watches what the steps before it have installed
        ROLLBACK = "Rollback", "rollback"  # undoes an earlier step of the same job
        START = "Start", "start"
        STOP = "Stop", "stop"
        RESTART = "Restart", "restart"
        RUN = "Run", "run"
        EDIT = "Edit", "edit"
        REVERT = "Revert", "revert"  # undoes an earlier change
        CALL = "Call", "call"  # of an action, in a plan

    class Status(models.TextChoices):
        PENDING = "Pending", "pending"
        RUNNING = "Running", "running"
        SUCCESS = "Success", "success"
        FAILED = "Failed", "failed"
        SKIPPED = "Skipped", "skipped"
        CANCELLED = "Cancelled", "cancelled"

    job = models.ForeignKey(Job, models.CASCADE, related_name="steps")
    kind = models.CharField(max_length=8, choices=Kind)
    title = models.CharField(
        max_length=200, blank=True, default="", db_default="", help_text="For a step that is on no node."
    )
    batch = models.PositiveIntegerField(help_text="The steps of one batch run side by side.")
    node = models.ForeignKey(Node, models.SET_NULL, null=True, related_name="+")
    needs_grant = models.BooleanField(default=False, help_text="The token needs a grant on the node itself.")
    install = models.ForeignKey("releases.Install", models.SET_NULL, null=True, related_name="steps")
    version = models.ForeignKey("releases.Version", models.SET_NULL, null=True, related_name="steps")
    status = models.CharField(max_length=10, choices=Status, default=Status.PENDING)
    message = models.TextField(blank=True)
    log = models.TextField(blank=True, help_text="Masked, and cut to its end.")
    before = models.JSONField(null=True, help_text="What to return to. Stored before the node is changed.")
    spec_json = EncryptedTextField(
        blank=True, default="", db_default="", help_text="What its handler needs for this step."
    )
    result = models.JSONField(null=True, help_text="What it found, such as an exit code. Masked.")
    started_time = models.DateTimeField("started", null=True)
    finished_time = models.DateTimeField("finished", null=True)

    spec = json_property("spec_json")

    class Meta:
        app_label = "releases"
        ordering = ["pk"]

    def __str__(self) -> str:
        return self.title or f"{self.get_kind_display().capitalize()} on {self.node or 'a removed node'}"

    @property
    def target_key(self) -> tuple[int, int | None, int | None]:
        """The same for a step and for the rollback step that undoes it."""
        return self.batch, self.node_id, self.install_id


JOB_STATUS = Watch("job_status", Job, keys=["id"], on_change_of=["status"])
