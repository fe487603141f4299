from typing import Any

from django.db import models
from django.utils import timezone

from stardust_mcp.access.models import Requested
from stardust_mcp.access.resource import Resource
from stardust_mcp.access.scope import GrantType, Level, Scope
from stardust_mcp.catalog.models import App
from stardust_mcp.core.fields import EncryptedTextField, json_property
from stardust_mcp.core.id_sets import PLATFORM
from stardust_mcp.fleet.models import Node


class Change(Resource, Requested):
    """One thing that was done to an app, or to some nodes. Reverting it needs the level at which it was made."""

    class Status(models.TextChoices):
        RUNNING = "running", "running"
        SUCCEEDED = "succeeded", "succeeded"
        FAILED = "failed", "failed"
        ROLLED_BACK = "rolled_back", "rolled back"
        ROLLBACK_FAILED = "rollback_failed", "rollback failed"
        CANCELLED = "cancelled", "cancelled"
        INTERRUPTED = "interrupted", "interrupted"

    COMMAND = "command"  # the kind whose `diff` is shell code
    RELEASE_KINDS = ("install", "rollout", "rollback", "pipeline")

    resource_type = "change"
    grant_paths = {GrantType.NODE: "nodes", GrantType.APP: "app_id", GrantType.PROJECT: "app__project_id"}

    kind = models.CharField(max_length=16)
    summary = models.TextField(help_text="Masked. It names no node, since a reader may see only some of them.")
    status = models.CharField(max_length=16, choices=Status, default=Status.SUCCEEDED, db_index=True)
    app = models.ForeignKey(App, models.CASCADE, null=True, related_name="changes")
    nodes = models.ManyToManyField(Node, through="NodeChange", related_name="changes")
    reason = models.TextField(blank=True)
    approver = models.CharField(max_length=200, blank=True)
    diff = EncryptedTextField(blank=True, help_text="Masked. What holds for all of its nodes.")
    diff_level = models.PositiveSmallIntegerField(choices=Level, default=Level.READ, help_text="Needed to see a diff.")
    reverter = models.CharField(max_length=32, blank=True, help_text="Empty if it cannot be undone.")
    undo_json = EncryptedTextField(blank=True, help_text="What the reverter needs.")
    reverts = models.ForeignKey("self", models.SET_NULL, null=True, related_name="reverted_by")
    plan_step_id = models.BigIntegerField(null=True, db_index=True)
    commands = models.JSONField(null=True, help_text="The queued commands whose end is its own: model label and ids.")
    deadline = models.DateTimeField(null=True, help_text="Without a job or commands, it has crashed if it runs longer.")
    create_time = models.DateTimeField("time", default=timezone.now, db_index=True)

    undo = json_property("undo_json")

    def __str__(self) -> str:
        return f"Change {self.pk}"

    @classmethod
    def covered_by(cls, scope: Scope, level: int) -> models.Q:
        """An app's change goes with its app, and a release with its project, as deploy sets do.

        Any other is read with one of its nodes, and acted on with all of them.
        """
        covered = Node.objects.filter(Node.covered_by(scope, level))
        by_nodes = models.Q(app=None, pk__in=NodeChange.objects.filter(node__in=covered).values("change"))
        if level > Level.READ:
            by_nodes &= ~models.Q(pk__in=NodeChange.objects.exclude(node__in=covered).values("change"))
        by_app = scope.covering({GrantType.APP: "app_id"}, level) & ~models.Q(kind__in=cls.RELEASE_KINDS)
        by_project = scope.covering({GrantType.PROJECT: "app__project_id"}, level)
        return by_nodes | (models.Q(app__isnull=False) & (by_app | by_project))

    @property
    def project_ids(self) -> set[int]:
        rows: Any = [self.app] if self.app else self.nodes.all()
        return {row.project_id for row in rows} or {PLATFORM}

    @property
    def revert_level(self) -> Level:
        return Level(max(self.auth_level, Level.OPERATE))

    @property
    def revert(self) -> "Change | None":
        """The change that has undone this one, or is doing so."""
        standing = (self.Status.RUNNING, self.Status.SUCCEEDED)
        return next((each for each in self.reverted_by.all() if each.status in standing), None)

    @property
    def why_not_revertible(self) -> str:
        """As far as the record tells. Whether the thing has changed since is for its reverter to find out."""
        if self.status == self.Status.RUNNING:
            return f"{self} is not finished."
        if self.status != self.Status.SUCCEEDED:
            return f"{self} did not succeed: its status is {self.status}."
        if not self.reverter:
            return f"{self} cannot be undone: there is no way back from it ({self.summary})."
        if revert := self.revert:
            state = "is being reverted" if revert.status == self.Status.RUNNING else "was reverted already"
            return f"{self} {state}, by {revert.actor_name} in change {revert.pk}."
        return ""


class NodeChange(models.Model):
    """A node's share of a change."""

    change = models.ForeignKey(Change, models.CASCADE, related_name="node_changes")
    node = models.ForeignKey(Node, models.CASCADE, related_name="+")
    diff = EncryptedTextField(blank=True, help_text="Masked.")
    undo_json = EncryptedTextField(blank=True, help_text="What the reverter needs for this node.")

    undo = json_property("undo_json")

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["change", "node"], name="changes_node_once")]

    def __str__(self) -> str:
        return f"{self.change} on {self.node}"
