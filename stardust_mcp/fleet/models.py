import base64
import secrets
from datetime import datetime, timedelta
from typing import Any, Self

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models.signals import pre_delete
from django.dispatch import receiver
from django.utils import timezone

from stardust_mcp.access.models import granted_model
from stardust_mcp.access.resource import Resource
from stardust_mcp.access.scope import APPROVAL_LEVELS, MANAGE, GrantType, Level, Scope
from stardust_mcp.core.fields import EncryptedTextField, LinesField, validate_text_map
from stardust_mcp.core.models import Leased, Named
from stardust_mcp.core.times import iso
from stardust_mcp.core.wakeups.triggers import Watch
from stardust_mcp.dispatch.work import Work
from stardust_mcp.fleet.writable_paths import WritablePath, parse_writable_paths
from stardust_mcp.protocol.failures import Forbidden
from stardust_mcp.protocol.tools import DataResult
from stardust_mcp.remote.gates import is_name, require_mutations
from stardust_mcp.remote.hosts import HostRule
from stardust_mcp.remote.options import Options
from stardust_mcp.remote.target import Kind, Target

MAX_JUMPS = 4
PORT_RANGE = [MinValueValidator(1), MaxValueValidator(65535)]


class Project(Resource, Named):
    resource_type = "project"
    grant_paths = {GrantType.PROJECT: "id"}

    enable = models.BooleanField("enabled", default=True, help_text="A disabled project can be read, but not changed.")
    four_eyes = models.BooleanField(
        default=False,
        db_default=False,
        help_text="Nobody approves their own request, or one from a token that they own.",
    )
    remark = models.TextField(blank=True)
    create_time = models.DateTimeField("created", auto_now_add=True)

    class Meta(Named.Meta):
        pass

    @classmethod
    def default(cls) -> Self:
        """Where a node or an app goes that names no project."""
        return cls.objects.filter(cls.called("default")).first() or cls.objects.create(name="default")

    def check_gate(self, level: Level) -> None:
        if level > Level.READ and not self.enable:
            raise Forbidden(f"The project {self.name} is disabled, so nothing in it can be changed.")


def _new_code() -> str:
    return secrets.token_hex(4)


def _default_readable_paths() -> list[str]:
    return ["/var/log"]


def validate_absolute_paths(paths: list[str]) -> None:
    for path in paths:
        if not path.startswith("/"):
            raise ValidationError(f"{path!r} is not an absolute path.")


def validate_service_names(names: list[str]) -> None:
    for name in names:
        if not is_name(name):
            raise ValidationError(f"{name!r} is not the name of a service.")


def validate_host_rules(rules: list[str]) -> None:
    for rule in rules:
        try:
            HostRule.parse(rule)
        except ValueError as error:
            forms = "db.internal, *.example.com, 192.0.2.1 or 10.0.0.0/8, each with an optional :port"
            raise ValidationError(f"{rule[:80]!r}: {error}. Write {forms}.") from None


def validate_host_keys(lines: list[str]) -> None:
    for line in lines:
        try:
            kind, encoded = line.split()[:2]
            well_formed = base64.b64decode(encoded, validate=True)[4:].startswith(kind.encode())
        except ValueError:
            well_formed = False
        if not well_formed:
            raise ValidationError(f"{line[:40]!r} is not a host key in the form 'ssh-ed25519 AAAA…'.")


class Node(Resource, Named):
    resource_type = "node"
    grant_paths = {GrantType.NODE: "id", GrantType.PROJECT: "project_id"}

    project = models.ForeignKey(Project, models.PROTECT, related_name="nodes")
    code = models.CharField(max_length=64, default=_new_code, help_text="Your own identifier, such as an asset tag.")
    enable = models.BooleanField("enabled", default=True, help_text="A disabled node is neither probed nor reached.")
    category = models.CharField(max_length=100, blank=True)
    tags = LinesField(default=list, blank=True)
    remark = models.TextField(blank=True)

    kind = models.CharField(max_length=8, choices=[(kind.value, kind.value) for kind in Kind], default=Kind.SSH.value)
    host = models.CharField(max_length=255, blank=True, help_text="A name, an address, or for wsl the distribution.")
    port = models.PositiveIntegerField(null=True, blank=True, validators=PORT_RANGE, help_text="Empty: ssh's default.")
    user = models.CharField(max_length=100, blank=True)
    host_key = LinesField(
        "host keys",
        default=list,
        blank=True,
        validators=[validate_host_keys],
        help_text="The only keys that the node may present. Without one, it is not reached.",
    )
    identity_file = models.CharField(max_length=500, blank=True, help_text="Empty: the platform's own key.")
    other_identity_files = LinesField(
        default=list, db_default="", blank=True, help_text="Further keys or certificates, which are tried after it."
    )
    jump = models.ForeignKey(
        "self", models.PROTECT, null=True, blank=True, related_name="+", help_text="The bastion in front of this node."
    )

    sudo = models.BooleanField(default=False, help_text="Typed operations use sudo -n.")
    allow_mutations = models.BooleanField(
        default=True, help_text="When off, typed changes and uploads are refused. Shell commands are not."
    )
    approval = models.PositiveSmallIntegerField(
        choices=APPROVAL_LEVELS,
        null=True,
        blank=True,
        help_text="Protects the node: a person must approve whatever reaches it, from this level upward.",
    )
    readable_paths = LinesField(
        default=_default_readable_paths,
        blank=True,
        validators=[validate_absolute_paths],
        help_text="Folders whose files a read grant may read.",
    )
    writable_paths = models.JSONField(
        default=list,
        db_default=[],
        blank=True,
        help_text="Where an operate grant may edit files, with the commands that validate and reload them.",
    )
    checkable_hosts = LinesField(
        default=list,
        db_default="",
        blank=True,
        validators=[validate_host_rules],
        help_text="What a read grant may check from this node: a name, *.domain, address or network, and any :port.",
    )
    services = LinesField(
        default=list, blank=True, validators=[validate_service_names], help_text="Services that the probe watches."
    )
    upgrade_channels = models.JSONField(
        default=dict, blank=True, validators=[validate_text_map], help_text="Named commands for node_upgrade."
    )
    create_time = models.DateTimeField("created", auto_now_add=True)

    class Meta(Named.Meta):
        pass

    def save(self, *args: Any, **kwargs: Any) -> None:
        super().save(*args, **kwargs)
        Health.objects.update_or_create(node=self, defaults={"next_probe_at": timezone.now()})

    @classmethod
    def bulk_save(cls, nodes: list[Self]) -> None:
        """Does what `save` does."""
        fields = [each.name for each in cls._meta.fields if each.editable and not each.primary_key]
        cls.objects.bulk_create(nodes, 500, update_conflicts=True, unique_fields=["id"], update_fields=fields)
        due = [Health(node_id=node.pk) for node in nodes]
        Health.objects.bulk_create(
            due, 500, update_conflicts=True, unique_fields=["node"], update_fields=["next_probe_at"]
        )

    def clean(self) -> None:
        self.upgrade_channels = self.upgrade_channels or {}
        self.writable_paths = self.writable_paths or []
        try:
            parse_writable_paths(self.writable_paths)
        except ValidationError as error:
            raise ValidationError({"writable_paths": error.messages}) from None
        self.writable_paths = self.writable_paths or []
        address = Target(id="", name=self.name, kind=Kind(self.kind or Kind.SSH), host=self.host, distro=self.host)
        if problem := address.problem():
            raise ValidationError({"host": f"The node cannot be reached: {problem}."})
        if problem := Target(id="", name=self.name, kind=Kind.LOCAL, user=self.user).problem():
            raise ValidationError({"user": f"{problem}."})
        hop, hops = self, 0
        while hop.jump:
            hop, hops = hop.jump, hops + 1
            if hop == self or hops > MAX_JUMPS:
                raise ValidationError({"jump": f"The jumps go round in a circle, or are more than {MAX_JUMPS}."})
            if hop.kind != Kind.SSH or self.kind != Kind.SSH:
                raise ValidationError({"jump": "A jump joins two ssh nodes."})

    @property
    def approval_level(self) -> int | None:
        return self.approval

    @property
    def writable_rules(self) -> list[WritablePath]:
        return parse_writable_paths(self.writable_paths)

    @property
    def all_readable_paths(self) -> list[str]:
        """What may be edited may be read."""
        return list(dict.fromkeys([*self.readable_paths, *(rule.path for rule in self.writable_rules)]))

    @property
    def startup_seconds(self) -> float:
        return Options.wsl_start_timeout if self.kind == Kind.WSL else 0

    @property
    def address(self) -> str:
        if self.kind == Kind.LOCAL:
            return "this machine"
        host = f"[{self.host}]" if ":" in self.host and self.port else self.host
        return (f"{self.user}@" if self.user else "") + host + (f":{self.port}" if self.port else "")

    @property
    def ip(self) -> str:
        return self.health.ip or self.host

    def check_gate(self, level: Level) -> None:
        if not self.enable:
            raise Forbidden(f"The node {self.name} is disabled.")
        if level > Level.READ:
            self.project.check_gate(level)
        if level == Level.OPERATE:
            require_mutations(self.name, self.allow_mutations)


class Health(Leased):
    """What the last probe of a node found. Apart from the node, so that editing and probing never collide."""

    class Status(models.TextChoices):
        UNKNOWN = "unknown", "unknown"
        ONLINE = "online", "online"
        OFFLINE = "offline", "offline"

    node = models.OneToOneField(Node, models.CASCADE, primary_key=True)
    status = models.CharField(max_length=8, choices=Status, default=Status.UNKNOWN)
    error = models.TextField(blank=True)
    failures = models.PositiveIntegerField("consecutive failures", default=0)
    latency_ms = models.PositiveIntegerField(null=True)
    probed_at = models.DateTimeField(null=True)
    last_active = models.DateTimeField(null=True, help_text="The last good probe, which facts and metrics come from.")
    next_probe_at = models.DateTimeField(default=timezone.now, db_index=True)
    machine_name = models.CharField(max_length=255, blank=True)
    ip = models.CharField(max_length=64, blank=True)
    memory_mb = models.BigIntegerField("memory (MiB)", null=True)
    containers_running = models.PositiveIntegerField(default=0)
    trouble = models.CharField(max_length=200, blank=True, help_text="What needs a look although the node answers.")
    facts = models.JSONField(default=dict)
    metrics = models.JSONField(default=dict)
    history = models.JSONField(default=list, help_text="[epoch seconds, CPU %, memory %] of the latest probes.")

    class Meta:
        verbose_name_plural = "health"

    def __str__(self) -> str:
        return self.status

    @staticmethod
    def fresh_since() -> datetime:
        return timezone.now() - timedelta(seconds=3 * settings.STARDUST_PROBE_INTERVAL + 30)

    @classmethod
    def node_is_online(cls) -> models.Q:
        """`state == "online"`, as a filter on nodes."""
        return models.Q(health__status=cls.Status.ONLINE, health__last_active__gte=cls.fresh_since())

    @property
    def state(self) -> str:
        """The status, unless it says online on the word of a probe that is long past."""
        stale = self.last_active is None or self.last_active < self.fresh_since()
        return self.Status.UNKNOWN.value if self.status == self.Status.ONLINE and stale else self.status


class SshKey(models.Model):
    """The key with which the platform logs in to nodes. A second row is the new key of an unfinished rotation."""

    private = EncryptedTextField()
    public = models.TextField()

    def __str__(self) -> str:
        return self.public


class RotatedNode(models.Model):
    """How far an unfinished rotation has come on a node. No row: the new key has not been seen to work there."""

    key = models.ForeignKey(SshKey, models.CASCADE, related_name="+")
    node = models.ForeignKey(Node, models.CASCADE, related_name="+")
    route = models.TextField(help_text="How the node was reached. After an edit it may be another account.")
    finished = models.BooleanField(help_text="The old key was refused.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["key", "node"], name="fleet_rotatednode_once")]

    def __str__(self) -> str:
        return f"key {self.key_id} on node {self.node_id}"


class Command(Resource, Work, Leased):
    class Status(models.TextChoices):
        READY = "ready", "ready"
        RUNNING = "running", "running"
        DONE = "done", "done"
        ERROR = "error", "error"
        CANCELLED = "cancelled", "cancelled"
        EXPIRED = "expired", "expired"
        UNKNOWN = "unknown", "unknown"

    OPEN = (Status.READY, Status.RUNNING)

    followed_with = "node_get_command"
    resource_type = "command"
    grant_paths = {GrantType.NODE: "node_id", GrantType.PROJECT: "node__project_id", GrantType.APP: "app_id"}

    node = models.ForeignKey(Node, models.SET_NULL, null=True, related_name="commands")
    node_name = models.CharField(max_length=100, db_default="", default="", help_text="As it was at the time.")
    former_project_id = models.BigIntegerField(null=True, help_text="The node's project, once the node is deleted.")
    app_id = models.BigIntegerField(
        null=True, help_text="For an app's named command, which needs no grant on the node."
    )
    plan_step_id = models.BigIntegerField(null=True, db_index=True, editable=False)
    command = models.TextField(help_text="As shown: masked.")
    args = models.TextField(blank=True)
    script = EncryptedTextField(editable=False, help_text="As run. Emptied at the end.")
    max_bytes = models.PositiveIntegerField()
    status = models.CharField(max_length=12, choices=Status, default=Status.READY, db_index=True)
    message = models.TextField(blank=True, help_text="Why it waits, or why it ended without an exit code.")
    exit_code = models.IntegerField(null=True)
    stdout = models.TextField(blank=True)
    stderr = models.TextField(blank=True)
    stdout_rest = models.TextField(db_default="", help_text="The end of what did not fit into max_bytes.")
    stderr_rest = models.TextField(db_default="")
    stdout_bytes = models.BigIntegerField(default=0)
    stderr_bytes = models.BigIntegerField(default=0)
    truncated = models.BooleanField(default=False)
    create_time = models.DateTimeField("created", auto_now_add=True, db_index=True)
    due_at = models.DateTimeField("next attempt", default=timezone.now)
    expire_time = models.DateTimeField("expires")
    started_time = models.DateTimeField("started", null=True)
    finished_time = models.DateTimeField("finished", null=True)

    def __str__(self) -> str:
        return f"Command {self.pk}"

    @classmethod
    def covered_by(cls, scope: Scope, level: int) -> models.Q:
        """A command shows what a shell saw, so it is for its sender and for the project's admins."""

        def covered(level: int) -> models.Q:
            after_deletion = scope.covering({GrantType.PROJECT: "former_project_id"}, level)
            return scope.covering(cls.grant_paths, level) | after_deletion

        return (covered(level) & cls.asked_by(scope.actor)) | covered(MANAGE)

    @property
    def project_ids(self) -> set[int]:
        return {self.former_project_id} if self.former_project_id else super().project_ids

    @property
    def app(self) -> Resource | None:
        found = self.app_id and granted_model(GrantType.APP)._default_manager.filter(pk=self.app_id).first()
        return found if isinstance(found, Resource) else None

    @property
    def sent_to(self) -> str:
        return self.node_name or str(self.node)  # 0.1 stored no name

    @property
    def receipt(self) -> dict[str, Any]:
        return {"command_id": self.pk, "status": self.status}

    @property
    def end(self) -> DataResult:
        data = {"exit_code": self.exit_code, "message": self.message, "stdout": self.stdout, "stderr": self.stderr}
        return DataResult(self.receipt | data, is_error=self.status != self.Status.DONE)

    @property
    def result(self) -> DataResult:
        end = self.end
        data = {"reply" if key == "stdout" else key: value for key, value in end.data.items()}
        sizes = {"truncated": self.truncated, "reply_bytes": self.stdout_bytes, "stderr_bytes": self.stderr_bytes}
        times = {"started_time": iso(self.started_time), "finished_time": iso(self.finished_time)}
        return DataResult(data | sizes | times, end.is_error)

    @property
    def acts_on(self) -> list[Resource]:
        return [row for row in (self.app, self.node) if row]

    @staticmethod
    def ending(status: Status, message: str = "") -> dict[str, Any]:
        return {"status": status, "message": message, "script": "", "finished_time": timezone.now()}

    @classmethod
    def withdraw(cls, rows: models.QuerySet[Self], by: str) -> None:
        rows.filter(status=cls.Status.READY).update(**cls.ending(cls.Status.CANCELLED, f"Cancelled by {by}."))


@receiver(pre_delete, sender=Node)
def keep_commands_as_history(instance: Node, **_: Any) -> None:
    sent, Status = instance.commands, Command.Status
    sent.filter(status=Status.READY).update(**Command.ending(Status.CANCELLED, "Its node was deleted."))
    cut_off = Command.ending(Status.UNKNOWN, "Its node was deleted while it ran. It may have run in part, or in full.")
    sent.filter(status=Status.RUNNING).update(**cut_off, lease_holder="", lease_until=None)  # so its worker kills it
    sent.filter(node_name="").update(node_name=instance.name)
    sent.update(former_project_id=instance.project_id)


COMMAND_STATUS = Watch("command_status", Command, keys=["id"], on_change_of=["status", "message"])
