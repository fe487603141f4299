import json
from collections.abc import Sequence
from datetime import datetime, timedelta
from ipaddress import ip_network
from typing import Any, Self

from django.apps import apps
from django.contrib.auth.models import Group, User
from django.core.exceptions import ValidationError
from django.db import models
from django.urls import reverse
from django.utils import timezone

from stardust_mcp.access.action_set import EVERYTHING, validate_action_set
from stardust_mcp.access.context import AuthContext
from stardust_mcp.access.resource import Resource
from stardust_mcp.access.scope import ALL, APPROVAL_LEVELS, MANAGE, GrantType, Level, Role, Scope
from stardust_mcp.core.actor import Actor, ActorKind
from stardust_mcp.core.crypto import digest, new_secret
from stardust_mcp.core.fields import EncryptedTextField, LinesField, json_property
from stardust_mcp.core.id_sets import PLATFORM, all_among, split_ids
from stardust_mcp.core.models import Named
from stardust_mcp.core.wakeups.triggers import Watch

SECRET_PREFIX = "sdmcp_"


def granted_model(grant_type: str) -> type[Named]:
    """The model that a type of grant names. It lives in a higher package, so it is looked up, not imported."""
    return next(
        model
        for model in apps.get_models()
        if issubclass(model, Named) and getattr(model, "resource_type", None) == grant_type
    )


def validate_networks(networks: list[str]) -> None:
    for network in networks:
        try:
            ip_network(network, strict=False)
        except ValueError:
            raise ValidationError(f"{network!r} is not an address or a range such as 192.0.2.0/24.") from None


class ToolSet(models.TextChoices):
    COMPACT = "compact", "compact: five tools, with every action behind invoke_action"
    REMOTE = "remote", "remote: the seven remote_* tools"
    DIRECT = "direct", "direct: each action as a tool of its own"


def token_state(enable: bool, expire_time: datetime | None, owner_is_active: bool) -> str:
    if not (enable and owner_is_active):
        return "disabled"
    return "expired" if expire_time and expire_time <= timezone.now() else "active"


class Token(Resource, Named):
    resource_type = "token"
    grant_paths = {}
    first_grants: Sequence["Grant"] = ()  # while it is issued, so that their projects' audit has its creation

    owner = models.ForeignKey(
        User,
        models.CASCADE,
        null=True,
        blank=True,
        related_name="tokens",
        help_text="The token never has more rights than this person's roles give at that moment.",
    )
    digest = models.CharField(max_length=64, unique=True, editable=False)
    prefix = models.CharField(max_length=12, editable=False)
    enable = models.BooleanField("enabled", default=True)
    expire_time = models.DateTimeField("expires", null=True, blank=True)
    tools = models.CharField("tool set", max_length=8, choices=ToolSet, default=ToolSet.COMPACT)
    actions = models.CharField(
        max_length=2000,
        default=EVERYTHING,
        validators=[validate_action_set],
        help_text="* for all, or a comma list of modules and action names.",
    )
    approval = models.PositiveSmallIntegerField(
        choices=APPROVAL_LEVELS, null=True, blank=True, help_text="A person must approve calls from this level upward."
    )
    rate = models.PositiveIntegerField(
        "calls a minute", null=True, blank=True, help_text="Empty: the server's limit. 0: no limit."
    )
    networks = LinesField(
        "allowed addresses",
        default=list,
        blank=True,
        validators=[validate_networks],
        help_text="Addresses or ranges that may use the token. Empty: any.",
    )
    remark = models.TextField(blank=True)
    create_time = models.DateTimeField("created", auto_now_add=True)

    class Meta(Named.Meta):
        pass

    def save(self, *args: Any, **kwargs: Any) -> None:
        super().save(*args, **kwargs)
        Usage.objects.get_or_create(token=self)

    def new_secret(self) -> str:
        secret = new_secret(SECRET_PREFIX)
        self.digest, self.prefix = digest(secret), secret[: len(SECRET_PREFIX) + 4]
        return secret

    @classmethod
    def covered_by(cls, scope: Scope, level: int) -> models.Q:
        """A person's own tokens, and those whose grants all lie in projects that they manage."""
        grants, inside, outside = Grant.objects.all(), models.Q(), models.Q(resource_id=ALL)
        for kind in GrantType.values:
            model: Any = granted_model(kind)
            managed = model.covered_by(scope, MANAGE)
            inside |= models.Q(resource_type=kind, resource_id__in=model.objects.filter(managed))
            outside |= models.Q(resource_type=kind, resource_id__in=model.objects.exclude(managed))
        within = models.Q(pk__in=grants.filter(inside).values("token"))
        own = models.Q(owner__in=[scope.actor.id] if scope.actor.kind == ActorKind.USER else [])
        return own | (within & ~models.Q(pk__in=grants.filter(outside).values("token")))

    @property
    def project_ids(self) -> set[int]:
        return {pk for grant in (*self.grants.all(), *self.first_grants) for pk in grant.project_ids}

    @property
    def state(self) -> str:
        return token_state(self.enable, self.expire_time, self.owner is None or self.owner.is_active)


class Usage(models.Model):
    """A token's counters, apart from it so that saving the token cannot set them back."""

    token = models.OneToOneField(Token, models.CASCADE, primary_key=True)
    call_count = models.BigIntegerField(default=0)
    last_time = models.DateTimeField(null=True)
    last_ip = models.CharField(max_length=64, blank=True)
    last_client = models.CharField(max_length=200, blank=True)
    minute = models.BigIntegerField(default=0, help_text="When the current minute of the rate limit began, in epoch s.")
    calls_this_minute = models.BigIntegerField(default=0)

    def __str__(self) -> str:
        return f"{self.call_count} calls"


class Grant(models.Model):
    token = models.ForeignKey(Token, models.CASCADE, related_name="grants")
    resource_type = models.CharField("type", max_length=8, choices=GrantType)
    resource_id = models.PositiveBigIntegerField(help_text="0 stands for all of the type.")
    level = models.PositiveSmallIntegerField(choices=Level, default=Level.READ)
    enable = models.BooleanField("enabled", default=True)

    def __str__(self) -> str:
        if self.resource_id == ALL:
            return f"{Level(self.level).label} on all {self.resource_type}s"
        return f"{Level(self.level).label} on {self.resource_type} {self.row or f'{self.resource_id} (deleted)'}"

    @property
    def row(self) -> Any:
        return granted_model(self.resource_type)._default_manager.filter(pk=self.resource_id).first()

    @property
    def project_ids(self) -> set[int]:
        return {PLATFORM} if self.resource_id == ALL else getattr(self.row, "project_ids", set())


class Membership(Resource):
    """A role in a project, for a user or for everyone in a group."""

    resource_type = "membership"
    grant_paths = {GrantType.PROJECT: "project_id"}

    project = models.ForeignKey("fleet.Project", models.CASCADE, related_name="members")
    user = models.ForeignKey(User, models.CASCADE, null=True, blank=True, related_name="memberships")
    group = models.ForeignKey(Group, models.CASCADE, null=True, blank=True, related_name="memberships")
    role = models.CharField(max_length=8, choices=Role)

    class Meta:
        verbose_name = "member"
        constraints = [
            models.CheckConstraint(
                condition=models.Q(user=None, group__isnull=False) | models.Q(group=None, user__isnull=False),
                name="access_member_is_user_or_group",
                violation_error_message="Give either a user or a group.",
            )
        ]

    def __str__(self) -> str:
        return f"{f'group {self.group}' if self.group else self.user} as {self.role}"


class Switches(models.Model):
    """One row. Without it, MCP is off."""

    enable_mcp = models.BooleanField("EnableMcp", default=False, help_text="When off, /mcp answers 404 to everyone.")
    action_set = models.CharField(
        "McpActionSet",
        max_length=2000,
        default=EVERYTHING,
        validators=[validate_action_set],
        help_text="The actions that exist for any token: * for all, or a comma list of modules and action names.",
    )

    class Meta:
        verbose_name_plural = "switches"

    def __str__(self) -> str:
        return "Switches"

    @classmethod
    def load(cls) -> Self:
        return cls.objects.filter(pk=1).first() or cls(pk=1)


class Requested(models.Model):
    """Work that outlives its call. It stores its AuthContext, so that it can be authorized again."""

    actor_kind = models.CharField(max_length=16, choices=ActorKind, editable=False)
    actor_id = models.BigIntegerField(null=True, editable=False)
    actor_name = models.CharField("who", max_length=200, editable=False)
    auth_action = models.CharField("action", max_length=100, editable=False, db_column="mandate_action")
    auth_module = models.CharField(max_length=100, editable=False, db_column="mandate_module")
    auth_level = models.PositiveSmallIntegerField("level", choices=Level, editable=False, db_column="mandate_level")
    auth_approval = models.BigIntegerField(null=True, editable=False, db_column="mandate_approval")

    class Meta:
        abstract = True

    @property
    def auth(self) -> AuthContext:
        actor = Actor(ActorKind(self.actor_kind), self.actor_name, self.actor_id)
        return AuthContext(actor, self.auth_action, self.auth_module, Level(self.auth_level), self.auth_approval)

    @auth.setter
    def auth(self, auth: AuthContext) -> None:
        self.actor_kind, self.actor_name, self.actor_id = auth.actor.kind, auth.actor.name, auth.actor.id
        self.auth_action, self.auth_module = auth.action, auth.module
        self.auth_level, self.auth_approval = auth.level, auth.approval_id

    @staticmethod
    def asked_by(actor: Actor) -> models.Q:
        return models.Q(actor_kind=actor.kind, actor_id=actor.id)


class Approval(Resource, Requested):
    """A call, a plan or an access window that waits for a person. Once approved, the same call may run once."""

    LIFETIME = timedelta(minutes=15)

    class Status(models.TextChoices):
        PENDING = "pending", "pending"
        APPROVED = "approved", "approved"
        DENIED = "denied", "denied"
        USED = "used", "used"
        EXPIRED = "expired", "expired"
        REVOKED = "revoked", "revoked"
        CANCELLED = "cancelled", "cancelled"  # by whoever asked

    OPEN = (Status.PENDING, Status.APPROVED)

    resource_type = "approval"
    grant_paths = {}

    fingerprint = models.CharField(max_length=64, db_index=True)
    request_json = EncryptedTextField(help_text="The unmasked arguments, and what they resolved to.")
    targets = models.JSONField(help_text="The name of each resource that the call reaches, by type:id.")
    projects = models.TextField(db_default="", help_text="The ids of those that it touches. Empty: the platform's.")
    runs_when_approved = models.BooleanField(db_default=False, help_text="The worker repeats the call for a person.")
    outcome = models.TextField(db_default="", help_text="What came of it, if the worker repeated the call.")
    reason = models.TextField(blank=True)
    status = models.CharField(max_length=12, choices=Status, default=Status.PENDING, db_index=True)
    create_time = models.DateTimeField("asked", auto_now_add=True)
    expire_time = models.DateTimeField("expires")
    decided_by = models.CharField(max_length=200, blank=True)
    decided_at = models.DateTimeField(null=True, blank=True)
    note = models.TextField(blank=True, default="", db_default="", help_text="The approver's, for whoever asked.")
    preview_json = EncryptedTextField(blank=True, default="", db_default="", help_text="What each call would do.")
    window_minutes = models.PositiveSmallIntegerField(null=True, help_text="Set if it asks for an access window.")

    previews = json_property("preview_json")  # {"calls": [CallPreview.as_dict()]}

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["fingerprint"],
                condition=models.Q(status__in=["pending", "approved"]),
                name="access_approval_one_open",
            )
        ]

    def __str__(self) -> str:
        return f"#{self.pk} {self.auth_action} by {self.actor_name}"

    def get_absolute_url(self) -> str:
        return reverse("admin:access_approval_change", args=[self.pk])

    @classmethod
    def covered_by(cls, scope: Scope, level: int) -> models.Q:
        return cls.asked_by(scope.actor) | cls.decidable_by(scope)

    @staticmethod
    def decidable_by(scope: Scope) -> models.Q:
        """The requests that touch only projects in which the scope may approve."""
        return models.Q(pk__isnull=False) if ALL in scope.approves else all_among("projects", scope.approves)

    @property
    def project_ids(self) -> set[int]:
        return split_ids(self.projects)

    @property
    def state(self) -> str:
        """The status as of now: the stored one lags behind the clock."""
        expired = self.status in self.OPEN and self.expire_time <= timezone.now()
        return self.Status.EXPIRED.value if expired else self.status

    @property
    def target_names(self) -> str:
        return ", ".join(self.targets.values())

    @property
    def request(self) -> dict[str, dict[str, Any]]:
        """`arguments` and `resolved`."""
        return dict(json.loads(self.request_json))


APPROVAL_STATUS = Watch("approval_status", Approval, keys=["id"], on_change_of=["status"])
