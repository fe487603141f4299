"""Reading what is published, and what is staged on top of it."""

from dataclasses import dataclass, field

from stardust_mcp.catalog.models import App
from stardust_mcp.configs.entries import Change
from stardust_mcp.configs.models import ConfigVersion, Draft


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


def draft_on(version: ConfigVersion) -> Draft:
    """`version` is the latest. With nothing staged, the draft is its copy."""
    stored = Draft.objects.filter(app_id=version.app_id).first()
    return stored or Draft(app_id=version.app_id, entries_json=version.entries_json)


def staged_on(version: ConfigVersion) -> list[Change]:
    return version.config.changes_to(draft_on(version).config)
