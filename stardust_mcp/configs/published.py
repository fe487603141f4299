"""Reading what is published."""

from dataclasses import dataclass, field

from stardust_mcp.catalog.models import App
from stardust_mcp.configs.models import ConfigVersion


@dataclass(frozen=True)
class Environment:
    version: int  # 0 until something is published
    variables: dict[str, str] = field(repr=False)  # secrets in clear; every name is one that sh can export


def latest(app: App) -> ConfigVersion:
    """Before the first publish, an empty version 0."""
    return app.config_versions.order_by("number").last() or ConfigVersion(app=app, number=0)


def latest_number(app: App) -> int:
    return app.config_versions.order_by("number").values_list("number", flat=True).last() or 0


def environment(app: App, scope: str = "") -> Environment:
    version = latest(app)
    return Environment(version.number, {entry.key: entry.value for entry in version.config.for_scope(scope)})
