from typing import Any, Self

from django.db import models
from django.db.models.functions import Now
from django.utils import timezone

from stardust_mcp.access.resource import Resource
from stardust_mcp.access.scope import MANAGE, GrantType, Scope
from stardust_mcp.catalog.models.apps import App
from stardust_mcp.core.fields import EncryptedTextField
from stardust_mcp.core.wakeups.triggers import Watch
from stardust_mcp.dispatch.work import Work
from stardust_mcp.fleet.models import Command, Node
from stardust_mcp.protocol.tools import DataResult


class RuntimeRecord(Resource):
    """Something of an app that runs: either it says so itself, or the platform installed it and looks after it."""

    grant_paths = {GrantType.APP: "app_id", GrantType.PROJECT: "app__project_id"}

    app = models.ForeignKey(App, models.CASCADE, related_name="%(class)ss")
    client = models.CharField(max_length=255, help_text="Tells it from the app's others.")
    install = models.BigIntegerField(null=True, unique=True, help_text="The deploy target, if the platform runs it.")
    node = models.ForeignKey(Node, models.CASCADE, null=True, related_name="+")
    version = models.CharField(max_length=100, blank=True)
    create_time = models.DateTimeField("first seen", auto_now_add=True)
    update_time = models.DateTimeField("last seen", default=timezone.now)
    expire_time = models.DateTimeField("expires", null=True, db_index=True)

    class Meta:
        abstract = True

    @staticmethod
    def unexpired() -> models.Q:
        """Readers go by the clock, so that nothing silent is offered while the worker is behind."""
        return models.Q(expire_time=None) | models.Q(expire_time__gt=Now())

    @property
    def expired(self) -> bool:
        return self.expire_time is not None and self.expire_time <= timezone.now()


class Instance(RuntimeRecord):
    resource_type = "instance"

    ip = models.CharField("address", max_length=255, blank=True)
    process_id = models.PositiveBigIntegerField(null=True)
    polls_until = models.DateTimeField(null=True, help_text="Until when it counts as polling for commands.")

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["app", "client"], condition=models.Q(install=None), name="catalog_one_client"
            )
        ]

    def __str__(self) -> str:
        return self.client

    @property
    def polls(self) -> bool:
        return self.polls_until is not None and self.polls_until > timezone.now()


class InstanceCommand(Resource, Work):
    """A command for one instance, which fetches it. It is handed out at most once."""

    OPEN = Command.OPEN

    followed_with = "app_get_command"
    resource_type = "instance_command"
    grant_paths = RuntimeRecord.grant_paths

    app = models.ForeignKey(App, models.CASCADE, related_name="+")
    client = models.CharField(max_length=255)
    plan_step_id = models.BigIntegerField(null=True, db_index=True, editable=False)
    command = EncryptedTextField()
    args = EncryptedTextField(blank=True)
    status = models.CharField(max_length=12, choices=Command.Status, default=Command.Status.READY)
    message = models.TextField(blank=True, help_text="Why it ended without a reply.")
    reply = models.TextField(blank=True)
    create_time = models.DateTimeField("created", auto_now_add=True, db_index=True)
    expire_time = models.DateTimeField("expires")
    finished_time = models.DateTimeField("finished", null=True)

    class Meta:
        indexes = [models.Index(fields=["status", "app", "client"], name="catalog_commands_by_client")]

    def __str__(self) -> str:
        return f"Command {self.pk} for {self.client}"

    @classmethod
    def covered_by(cls, scope: Scope, level: int) -> models.Q:
        return (super().covered_by(scope, level) & cls.asked_by(scope.actor)) | super().covered_by(scope, MANAGE)

    @property
    def failed(self) -> bool:
        return self.status not in (*Command.OPEN, Command.Status.DONE)

    @property
    def receipt(self) -> dict[str, Any]:
        return {"command_id": self.pk, "status": self.status}

    @property
    def end(self) -> DataResult:
        return DataResult(self.receipt | {"message": self.message, "reply": self.reply}, is_error=self.failed)

    @property
    def acts_on(self) -> list[Resource]:
        return [self.app]

    @classmethod
    def withdraw(cls, rows: models.QuerySet[Self], by: str) -> None:
        ending = {"status": Command.Status.CANCELLED, "message": f"Cancelled by {by}.", "finished_time": timezone.now()}
        rows.filter(status=Command.Status.READY).update(**ending)


NEW_INSTANCE_COMMAND = Watch("new_instance_command", InstanceCommand, keys=["app_id", "client"], on_insert=True)
INSTANCE_COMMAND_STATUS = Watch("instance_command_status", InstanceCommand, keys=["id"], on_change_of=["status"])
