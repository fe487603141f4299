"""What is shipped, how, and in which versions."""

import re
from pathlib import PurePosixPath
from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models

from stardust_mcp.access.resource import Resource
from stardust_mcp.access.scope import GrantType, Level
from stardust_mcp.catalog.models import App, Service
from stardust_mcp.catalog.models.services import validate_service_name
from stardust_mcp.core.fields import EncryptedTextField, LinesField
from stardust_mcp.core.masking import MASK
from stardust_mcp.core.models import Named
from stardust_mcp.fleet.models import PORT_RANGE, Node
from stardust_mcp.protocol.failures import Forbidden
from stardust_mcp.releases.refs import validate_globs
from stardust_mcp.releases.verification import validation as verify_key
from stardust_mcp.remote.gates import is_name

MAX_SHARED_PATHS = 50

# A password, or a user name so long that it is a token.
_URL_CREDENTIAL = re.compile(r"(?i)https?://(?:([^/:]{20,})|[^/:]*)(?::([^/]*))?@")

validate_branch = RegexValidator(r"^[^\s~^:?*\[\\-][^\s~^:?*\[\\]*\Z", "This is not the name of a git branch.")
validate_version = RegexValidator(
    r"^[A-Za-z0-9][A-Za-z0-9._+-]*\Z", "Use letters, digits and ._+- and start with a letter or digit."
)


def validate_directory(path: str) -> None:
    parts = PurePosixPath(path).parts
    if not path.startswith("/") or len(parts) < 2 or ".." in parts or not path.isprintable():
        raise ValidationError("Give the absolute path of a folder of its own, such as /srv/checkout.")


def validate_output_path(path: str) -> None:
    if path.startswith("/") or ".." in PurePosixPath(path).parts:
        raise ValidationError("Give a folder inside the checkout, such as dist.")


def validate_shared_paths(paths: list[str]) -> None:
    if len(paths) > MAX_SHARED_PATHS:
        raise ValidationError(f"Give at most {MAX_SHARED_PATHS} paths.")
    seen: dict[PurePosixPath, str] = {}
    for written in paths:
        parts = written.removesuffix("/").split("/")
        if written.startswith("/") or ".." in parts:
            raise ValidationError(f"{written[:200]!r} leaves the release. Give a path inside it, such as uploads/.")
        if {"", "."} & set(parts) or set("*?[\\") & set(written) or not written.isprintable() or len(written) > 500:
            raise ValidationError(f"{written[:200]!r} is not a plain path such as uploads/ or data/db.sqlite3.")
        path = PurePosixPath(written.casefold())  # as some file systems compare names
        if other := next((seen[each] for each in seen if each.is_relative_to(path) or path.is_relative_to(each)), ""):
            raise ValidationError(f"{other!r} and {written!r} overlap. Keep one of them.")
        seen[path] = written


def validate_unit_or_container(name: str) -> None:
    if not is_name(name):
        raise ValidationError("Use letters, digits and _.:@- and start with a letter or digit.")


class Runner(models.TextChoices):
    PROCESS = "process", "process"
    SYSTEMD = "systemd", "systemd"
    DOCKER = "docker", "docker"
    COMMAND = "command", "command"


class Restart(models.TextChoices):
    NEVER = "never", "never"
    ALWAYS = "always", "always"


COMMAND_FIELDS = (
    *("build_command", "release_command", "start_command", "stop_command", "status_command"),
    *("drain_command", "resume_command", "health_check"),
)
_RUNNER_NEEDS: dict[str, tuple[str, ...]] = {
    Runner.PROCESS: ("start_command",),
    Runner.SYSTEMD: ("unit",),
    Runner.DOCKER: ("container",),
    Runner.COMMAND: ("start_command", "stop_command", "status_command"),
}


class DeploySet(Resource, Named):
    resource_type = "deploy"
    grant_paths = {GrantType.PROJECT: "app__project_id"}

    app = models.ForeignKey(App, models.PROTECT, related_name="deploys")
    category = models.CharField(max_length=100, blank=True)
    enable = models.BooleanField("enabled", default=True, help_text="A disabled set takes no jobs. What runs goes on.")
    remark = models.TextField(blank=True)

    repository = EncryptedTextField(
        blank=True, help_text="Empty: versions are uploaded, or the set controls what is there."
    )
    shown_repository = models.TextField(
        "repository", editable=False, help_text="Without credentials, so that it can be searched."
    )
    branch = models.CharField(max_length=200, default="main", validators=[validate_branch])
    build_node = models.ForeignKey(Node, models.SET_NULL, null=True, blank=True, related_name="+")
    build_command = models.TextField(blank=True, help_text="Runs in the checkout.")
    build_timeout = models.PositiveIntegerField(
        default=1800, validators=[MinValueValidator(1), MaxValueValidator(86400)], help_text="Seconds."
    )
    output_path = models.CharField(
        max_length=500,
        blank=True,
        validators=[validate_output_path],
        help_text="The folder that is archived. Empty: the whole checkout, without .git.",
    )

    runner = models.CharField(max_length=8, choices=Runner, default=Runner.PROCESS)
    start_command = models.TextField(blank=True, help_text="Runs in the current release, with $PORT and the config.")
    stop_command = models.TextField(blank=True)
    status_command = models.TextField(blank=True, help_text="Exits with 0 while the app runs.")
    unit = models.CharField(max_length=128, blank=True, validators=[validate_unit_or_container])
    container = models.CharField(max_length=128, blank=True, validators=[validate_unit_or_container])
    directory = models.CharField(
        max_length=500, blank=True, validators=[validate_directory], help_text="Holds the releases on each node."
    )
    port = models.PositiveIntegerField(null=True, blank=True, validators=PORT_RANGE)
    health_check = models.TextField(
        blank=True, help_text="A URL that the node fetches, such as http://127.0.0.1:{port}/health, or a shell command."
    )
    health_timeout = models.PositiveIntegerField(
        default=30, validators=[MinValueValidator(1), MaxValueValidator(3600)], help_text="Seconds to become healthy."
    )
    config_scope = models.CharField(max_length=100, blank=True, help_text="The scope of the app's config that it gets.")
    service = models.CharField(
        max_length=100, blank=True, validators=[validate_service_name], help_text="Each healthy install provides it."
    )

    drain_seconds = models.PositiveIntegerField(
        default=5, validators=[MaxValueValidator(3600)], help_text="How long requests in flight get before a stop."
    )
    drain_command = models.TextField(blank=True, help_text="Takes the node out of another load balancer.")
    resume_command = models.TextField(blank=True, help_text="Puts it back, once the app is healthy.")
    alternate_port = models.PositiveIntegerField(
        null=True, blank=True, validators=PORT_RANGE, help_text="With it, a new release starts beside the old one."
    )
    release_command = models.TextField(
        blank=True, help_text="Runs once for a rollout, in the new release, before any node switches. For migrations."
    )

    shared_paths = LinesField(
        default=list, blank=True, help_text="Folders (ending in /) and files that outlive releases, such as uploads/."
    )
    restart = models.CharField(
        max_length=10, choices=Restart, default=Restart.NEVER, help_text="After a crash or a reboot."
    )

    verify = models.JSONField(default=dict, blank=True, help_text="How a new version is judged by its traffic.")

    allowed_refs = LinesField(
        default=list, blank=True, help_text="Tags and branches that may be built besides its branch, such as v*."
    )
    upload_secret_digest = models.CharField(max_length=64, blank=True, editable=False)

    create_time = models.DateTimeField("created", auto_now_add=True)

    class Meta(Named.Meta):
        pass

    def save(self, *args: Any, **kwargs: Any) -> None:
        self.shown_repository = self.repository
        for credential in self.credentials:
            self.shown_repository = self.shown_repository.replace(credential, MASK)
        super().save(*args, **kwargs)

    def clean(self) -> None:
        for name in COMMAND_FIELDS:
            setattr(self, name, getattr(self, name).replace("\r\n", "\n"))  # as browsers send a text area
        if missing := [name for name in _RUNNER_NEEDS.get(self.runner, ()) if not getattr(self, name)]:
            raise ValidationError(dict.fromkeys(missing, f"The {self.runner} runner needs this."))
        if self.restart == Restart.ALWAYS and self.runner != Runner.PROCESS:
            reason = f"Only the process runner restarts an app. With the {self.runner} runner, set that up on the node."
            raise ValidationError({"restart": reason})
        try:
            validate_shared_paths(self.shared_paths)
        except ValidationError as error:
            raise ValidationError({"shared_paths": error}) from None
        try:
            validate_globs(self.allowed_refs)
        except ValidationError as error:
            raise ValidationError({"allowed_refs": error}) from None
        if self.drain_command and not self.resume_command:
            raise ValidationError({"resume_command": "A drain_command needs this, or each node would stay drained."})
        if self.alternate_port:
            self.check_alternate_port()
        verify_key.check(self.verify, self.app.project_id if self.app_id else None)
        if self.app_id and Service.objects.filter(Service.called(self.service)).exclude(project=self.app.project):
            raise ValidationError({"service": "This service belongs to another project."})

    def check_alternate_port(self) -> None:
        """Raises ValidationError unless two copies of the app can run on one node."""
        if self.runner in (Runner.SYSTEMD, Runner.DOCKER):
            what = "unit" if self.runner == Runner.SYSTEMD else "container"
            problem = f"A {self.runner} {what} cannot run twice. Use the process runner, or two targets."
        elif not self.service:
            problem = "It needs a service, through which a proxy learns which port is in use."
        elif (
            self.health_check.strip().lower().startswith(("http://", "https://")) and "{port}" not in self.health_check
        ):
            problem = "It needs {port} in the health_check, or the old copy would answer for the new one."
        else:
            return
        raise ValidationError({"alternate_port": problem})

    @property
    def credentials(self) -> list[str]:
        found = _URL_CREDENTIAL.match(self.repository)
        return [part for part in found.groups() if part] if found else []

    def check_gate(self, level: Level) -> None:
        self.app.check_gate(level)
        if level > Level.READ and not self.enable:
            raise Forbidden(f"The deploy set {self.name} is disabled.")


class Version(Resource):
    """An archive that can be installed. Only `enable` and `rejected` ever change."""

    resource_type = "version"
    grant_paths = {GrantType.PROJECT: "deploy__app__project_id"}

    deploy = models.ForeignKey(DeploySet, models.CASCADE, related_name="versions")
    name = models.CharField("version", max_length=64, validators=[validate_version])
    enable = models.BooleanField("enabled", default=True, help_text="A disabled version is not installed again.")
    rejected = models.TextField(blank=True, editable=False, help_text="Why it should not be shipped again.")
    archive = models.FileField(max_length=200)
    size = models.BigIntegerField()
    sha256 = models.CharField("SHA-256", max_length=64)
    commit_id = models.CharField("commit", max_length=64, blank=True)
    commit_log = models.CharField("commit message", max_length=500, blank=True)
    commit_time = models.DateTimeField(null=True, blank=True)
    created_by = models.CharField(max_length=200)
    create_time = models.DateTimeField("created", auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["deploy", "name"], name="releases_version_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def is_compressed(self) -> bool:
        return str(self.archive).endswith(".gz")

    @property
    def release(self) -> str:
        """Its folder on a node. The digest keeps apart two archives that had the same name at different times."""
        return f"{self.name}-{self.sha256[:12]}"


class Pipeline(Resource, Named):
    resource_type = "pipeline"
    grant_paths = {GrantType.PROJECT: "deploy__app__project_id"}

    deploy = models.ForeignKey(DeploySet, models.CASCADE, related_name="pipelines", verbose_name="deploy set")
    enable = models.BooleanField("enabled", default=True)
    branch = models.CharField(max_length=200, blank=True, validators=[validate_branch], help_text="Empty: the set's.")
    build_node = models.ForeignKey(
        Node, models.SET_NULL, null=True, blank=True, related_name="+", help_text="Empty: the set's."
    )
    auto_deploy = models.BooleanField(default=False, help_text="A rollout to every target follows the build.")
    batch_size = models.PositiveSmallIntegerField(
        default=1,
        validators=[MinValueValidator(1), MaxValueValidator(50)],
        help_text="Nodes at once, after the canary.",
    )
    secret = EncryptedTextField("webhook secret", blank=True, help_text="Without one, the webhook is off.")
    remark = models.TextField(blank=True)
    create_time = models.DateTimeField("created", auto_now_add=True)

    class Meta(Named.Meta):
        pass

    @property
    def branch_in_use(self) -> str:
        return self.branch or self.deploy.branch

    def check_gate(self, level: Level) -> None:
        self.deploy.check_gate(level)
        if level > Level.READ and not self.enable:
            raise Forbidden(f"The pipeline {self.name} is disabled.")
