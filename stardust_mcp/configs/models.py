from functools import cached_property

from django.db import models

from stardust_mcp.access.resource import Resource
from stardust_mcp.access.scope import GrantType
from stardust_mcp.catalog.models import App
from stardust_mcp.configs.entries import Config
from stardust_mcp.core.actor import ActorKind
from stardust_mcp.core.fields import EncryptedTextField, LinesField
from stardust_mcp.core.wakeups.triggers import Watch


class Configuration(App):
    """An app, as the admin's config pages and their permissions see it."""

    class Meta:
        proxy = True
        verbose_name = "app config"
        default_permissions = ("view", "change")


class Snapshot(models.Model):
    """A whole config. All of it is encrypted, since a password may sit in a value that nobody marked."""

    entries_json = EncryptedTextField()
    staged_by = LinesField(default=list)

    class Meta:
        abstract = True

    @cached_property
    def config(self) -> Config:
        return Config.parse(self.entries_json)


class ConfigVersion(Resource, Snapshot):
    """What one publish made. It never changes."""

    resource_type = "config_version"
    grant_paths = {GrantType.APP: "app_id", GrantType.PROJECT: "app__project_id"}

    app = models.ForeignKey(App, models.CASCADE, related_name="config_versions")
    number = models.PositiveIntegerField()
    summary = models.TextField(help_text="The keys that changed, without their values.")
    restored_from = models.PositiveIntegerField(null=True, help_text="The version that a rollback published anew.")
    change = models.ForeignKey("changes.Change", models.SET_NULL, null=True, related_name="config_versions")
    actor_kind = models.CharField(max_length=16, choices=ActorKind)
    actor_name = models.CharField("who", max_length=200)
    create_time = models.DateTimeField("published", auto_now_add=True, db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["app", "number"], name="configs_one_number")]
        default_permissions = ("view",)

    def __str__(self) -> str:
        return f"Version {self.number}"


class Draft(Snapshot):
    """The published config with the staged changes applied. There is a row only while the two differ."""

    app = models.OneToOneField(App, models.CASCADE, primary_key=True, related_name="+")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return "staged changes"


class SecretValue(models.Model):
    """A value that is or was secret. It stays hidden for good, also in the versions from before it was marked."""

    app = models.ForeignKey(App, models.CASCADE, related_name="+")
    digest = models.CharField(max_length=64, help_text="Keyed, of the key and the value.")
    value = EncryptedTextField(blank=True, help_text="For the masker. Emptied long after the value was replaced.")
    last_used = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["app", "digest"], name="configs_one_digest")]
        default_permissions = ()

    def __str__(self) -> str:
        return "a secret value"


NEW_CONFIG_VERSION = Watch("new_config_version", ConfigVersion, keys=["app_id"], on_insert=True)
