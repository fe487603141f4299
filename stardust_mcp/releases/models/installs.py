import re
from dataclasses import fields, replace

from django.core.exceptions import ValidationError
from django.db import models
from django.utils import timezone

from stardust_mcp.access.resource import Resource
from stardust_mcp.access.scope import GrantType
from stardust_mcp.core.models import Leased
from stardust_mcp.fleet.models import PORT_RANGE, Node
from stardust_mcp.jobs.models import Job
from stardust_mcp.releases.models.deploys import DeploySet, Runner, Version, validate_directory
from stardust_mcp.releases.models.launch import Launch
from stardust_mcp.releases.verification import validation as verify_key


class Install(Resource, Leased):
    """One target of a deploy set, and what was last seen on its node. The lease is that of the periodic check."""

    class State(models.TextChoices):
        UNKNOWN = "unknown", "unknown"  # not checked yet, or the node cannot be reached
        EMPTY = "empty", "not installed"
        CHANGING = "changing", "changing"  # a job is at work on it
        HEALTHY = "healthy", "healthy"
        UNHEALTHY = "unhealthy", "unhealthy"
        STOPPED = "stopped", "stopped"

    ACTIVE = models.Q(enable=True, node__enable=True)
    DOWN = ACTIVE & models.Q(should_run=True, state__in=[State.UNHEALTHY, State.STOPPED])
    CRASH_LOOP = 3  # crashes in a row
    CRASHING = ACTIVE & models.Q(should_run=True, crashes__gte=CRASH_LOOP)

    resource_type = "install"
    grant_paths = {GrantType.PROJECT: "deploy__app__project_id"}

    deploy = models.ForeignKey(DeploySet, models.CASCADE, related_name="installs")
    node = models.ForeignKey(Node, models.PROTECT, related_name="installs")
    enable = models.BooleanField(
        "enabled", default=True, help_text="A disabled target is left alone and gets no traffic."
    )
    port = models.PositiveIntegerField(null=True, blank=True, validators=PORT_RANGE, help_text="Empty: the set's.")
    alternate_port = models.PositiveIntegerField(
        null=True, blank=True, validators=PORT_RANGE, help_text="Empty: the set's."
    )
    directory = models.CharField(
        max_length=500, blank=True, validators=[validate_directory], help_text="Empty: the set's."
    )

    should_run = models.BooleanField(null=True, editable=False, help_text="Unset until it first runs or is stopped.")
    started_with = models.JSONField(null=True, editable=False, help_text="A Launch, for as long as the app may run.")
    active_port = models.PositiveIntegerField(
        null=True, editable=False, help_text="Which of its two ports it is on. Unset until it first changes ports."
    )
    drained = models.BooleanField(
        default=False,
        editable=False,
        help_text="The drain command ran, and the resume command has not succeeded since.",
    )
    state = models.CharField(max_length=10, choices=State, default=State.UNKNOWN, editable=False)
    detail = models.TextField(blank=True, editable=False, help_text="Why it is not healthy. Masked.")
    version = models.ForeignKey(Version, models.RESTRICT, null=True, editable=False, related_name="installs")
    previous_version = models.ForeignKey(Version, models.SET_NULL, null=True, editable=False, related_name="former")
    config_version = models.PositiveIntegerField(null=True, editable=False)
    process_id = models.PositiveIntegerField(null=True, editable=False)
    crashes = models.PositiveIntegerField(
        default=0, db_default=0, editable=False, help_text="In a row, if it restarts."
    )
    installed_at = models.DateTimeField(null=True, editable=False)
    checked_at = models.DateTimeField(null=True, editable=False)
    last_active = models.DateTimeField(null=True, editable=False, help_text="When it was last seen running.")
    next_check_at = models.DateTimeField(default=timezone.now, db_index=True, editable=False)

    class Meta:
        verbose_name = "target"
        constraints = [
            models.UniqueConstraint(
                fields=["deploy", "node"],
                name="releases_install_once",
                violation_error_message="This node is a target of the set already.",
            )
        ]

    def __str__(self) -> str:
        return f"{self.deploy} on {self.node}"

    def clean(self) -> None:
        if not (hasattr(self, "deploy") and self.node_id):
            return
        deploy = self.deploy
        stored = Install.objects.filter(pk=self.pk or 0).exclude(node=self.node_id).first()
        if stored and (stored.version_id or stored.may_run or stored.running_job):
            raise ValidationError({"node": f"It is in use on {stored.node}. Add a new target, and remove this one."})
        wanted = self.configured
        if not wanted.folder and (deploy.repository or deploy.runner in (Runner.PROCESS, Runner.COMMAND)):
            raise ValidationError({"directory": "Give one here or on the deploy set."})
        if "{port}" in deploy.health_check and not wanted.port:
            raise ValidationError({"port": "The health check uses {port}, so give one here or on the deploy set."})
        if not wanted.port and any("{port}" in url for url in verify_key.urls(deploy.verify)):
            raise ValidationError({"port": "A URL of verify uses {port}, so give one here or on the deploy set."})
        if self.ports[1]:
            deploy.check_alternate_port()
            if self.ports[0] in (None, self.ports[1]):
                problem = "It needs another port as well: give a different `port`, here or on the deploy set."
                raise ValidationError({"alternate_port": problem})
            self._refuse_checks_of_one_port()
        for other in Install.objects.filter(node_id=self.node_id).exclude(pk=self.pk).select_related("deploy"):
            taken = other.configured.folder, other.launch.folder
            if wanted.folder and wanted.folder in taken and other.deploy_id != deploy.pk:
                raise ValidationError({"directory": f"The deploy set {other.deploy} uses this folder on that node."})
            shared = set(filter(None, self.ports)) & set(other.ports)
            if shared and (self.ports[1] or other.ports[1]) and other.deploy_id != deploy.pk:
                problem = f"The deploy set {other.deploy} uses port {min(shared)} on that node, too."
                raise ValidationError({"alternate_port" if self.ports[1] in shared else "port": problem})

    def _refuse_checks_of_one_port(self) -> None:
        """Every other release is on the other port, where such a check would judge the old copy, or nothing."""
        fixed = re.compile(r"(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\]):(?:{}|{})\b".format(*self.ports))
        checks = {
            "The health_check": self.deploy.health_check,
            "A URL of verify": " ".join(verify_key.urls(self.deploy.verify)),
        }
        for name, text in checks.items():
            if found := fixed.search(text):
                raise ValidationError({"alternate_port": f"{name} asks {found[0]}. Write {{port}} for the one in use."})

    @property
    def configured(self) -> Launch:
        """How the next start will be."""
        deploy, own = self.deploy, ("folder", "port", "slot")
        inherited = {field.name: getattr(deploy, field.name) for field in fields(Launch) if field.name not in own}
        launch = Launch(folder=(self.directory or deploy.directory).rstrip("/"), port=self.ports[0], **inherited)
        return _on(launch, self.active_port) if all(self.ports) and self.active_port in self.ports else launch

    @property
    def ports(self) -> tuple[int | None, int | None]:
        """Its port and its alternate port."""
        return self.port or self.deploy.port, self.alternate_port or self.deploy.alternate_port

    @property
    def second_copy(self) -> Launch | None:
        """How a copy can be started beside the one that runs, if it can."""
        (port, alternate), taken = self.ports, self.launch.port
        return _on(self.configured, alternate if taken == port else port) if port and alternate and taken else None

    @property
    def launch(self) -> Launch:
        """How the app on the node is found, checked and stopped, whatever was edited since its start."""
        return Launch(**self.started_with) if self.started_with and self.pending_changes else self.configured

    @property
    def may_run(self) -> bool:
        """It was started or seen running, and has not been seen to stop on request since."""
        return self.started_with is not None

    @property
    def running_job(self) -> Job | None:
        return Job.objects.filter(status=Job.Status.RUNNING, steps__install=self).first()

    @property
    def pending_changes(self) -> list[str]:
        """The settings that were edited since its start, and take effect at the next."""
        return Launch(**self.started_with).differences(self.configured) if self.started_with else []


def _on(launch: Launch, port: int | None) -> Launch:
    return replace(launch, port=port, slot=f"port-{port}")
