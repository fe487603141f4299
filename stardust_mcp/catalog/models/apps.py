from django.db import models

from stardust_mcp.access.resource import Resource
from stardust_mcp.access.scope import GrantType, Level
from stardust_mcp.core.fields import LinesField, validate_text_map
from stardust_mcp.core.models import Named
from stardust_mcp.fleet.models import Project
from stardust_mcp.protocol.failures import Forbidden


class App(Resource, Named):
    resource_type = "app"
    grant_paths = {GrantType.APP: "id", GrantType.PROJECT: "project_id"}

    project = models.ForeignKey(Project, models.PROTECT, related_name="apps")
    display_name = models.CharField(max_length=200, blank=True)
    category = models.CharField(max_length=100, blank=True)
    enable = models.BooleanField(
        "enabled", default=True, help_text="A disabled app cannot be changed, and its secrets are refused."
    )
    version = models.CharField(max_length=100, blank=True, editable=False, help_text="The last one installed or seen.")
    commands = models.JSONField(
        default=dict,
        blank=True,
        validators=[validate_text_map],
        help_text="Named commands that app_send_command may run in the current release.",
    )
    config_read_only = models.BooleanField("read-only config", default=False, help_text="Refuses every change to it.")
    writable_keys = LinesField(
        default=list,
        blank=True,
        help_text="The only config keys that tokens may write, as LOG_LEVEL or FEATURE_*. Empty: any that is safe.",
    )
    remark = models.TextField(blank=True)
    create_time = models.DateTimeField("created", auto_now_add=True)

    class Meta(Named.Meta):
        pass

    def clean(self) -> None:
        self.commands = self.commands or {}

    def check_gate(self, level: Level) -> None:
        if level > Level.READ:
            self.project.check_gate(level)
            if not self.enable:
                raise Forbidden(f"The app {self.name} is disabled.")


class AppSecret(models.Model):
    """A credential for the app API. An app may have several, so that one can be replaced without a gap."""

    app = models.ForeignKey(App, models.CASCADE, related_name="secrets")
    digest = models.CharField(max_length=64, unique=True)
    prefix = models.CharField(max_length=12)
    ingest_only = models.BooleanField(default=False, help_text="Can send traces and alerts, and read nothing.")
    issued_by = models.CharField(max_length=200)
    create_time = models.DateTimeField("issued", auto_now_add=True)
    last_time = models.DateTimeField("last used", null=True, help_text="To the minute.")

    def __str__(self) -> str:
        return f"{self.prefix}…"
