"""Reading what is published, and what is staged on top of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from django.db.models import QuerySet

from stardust_mcp.catalog.models import App
from stardust_mcp.configs.entries import Change
from stardust_mcp.configs.models import ConfigVersion, Draft
from stardust_mcp.configs.redaction import fingerprint
from stardust_mcp.core.prepared import prepared
from stardust_mcp.protocol.failures import Failed

MAX_NAMED = 10  # changes


@dataclass(frozen=True)
class Environment:
    version: int  # 0 until something is published
    variables: dict[str, str] = field(repr=False)  # secrets in clear; every name is one that sh can export


def latest(app: App) -> ConfigVersion:
    """Before the first publish, an empty version 0."""
    version = next(iter(_latest(app_id=app.pk)), None) or ConfigVersion(number=0)
    version.app = app
    return version


def latest_number(app: App) -> int:
    return next(iter(_latest_number(app_id=app.pk)), 0)


@prepared
def _latest(*, app_id: int) -> QuerySet[ConfigVersion]:
    return ConfigVersion.objects.filter(app_id=app_id).order_by("-number")[:1]


@prepared
def _latest_number(*, app_id: int) -> QuerySet[ConfigVersion, int]:
    return ConfigVersion.objects.filter(app_id=app_id).order_by("-number").values_list("number", flat=True)[:1]


@prepared
def _draft(*, app_id: int) -> QuerySet[Draft]:
    return Draft.objects.filter(app_id=app_id)


def environment(app: App, scope: str = "") -> Environment:
    version = latest(app)
    return Environment(version.number, {entry.key: entry.value for entry in version.config.for_scope(scope)})


def draft_on(version: ConfigVersion) -> Draft:
    """`version` is the latest. With nothing staged, the draft is its copy."""
    stored = next(iter(_draft(app_id=version.app_id)), None)
    return stored or Draft(app_id=version.app_id, entries_json=version.entries_json)


def fingerprint_of(version: ConfigVersion, draft: Draft) -> str:
    """Differs once anything is published or staged."""
    return f"{version.number}-{fingerprint('draft', draft.config.as_json())[:16]}"


def require_unchanged(version: ConfigVersion, draft: Draft, seen: str) -> None:
    """`seen` is the fingerprint of what the caller has read, if they gave one."""
    if not seen or seen == fingerprint_of(version, draft):
        return
    is_newer = version.number and not seen.startswith(f"{version.number}-")
    newer = f" {version.actor_name} published version {version.number}: {version.summary}." if is_newer else ""
    staged = summary(version.config.changes_to(draft.config)) or "nothing"
    raise Failed(f"Nothing was done: the config has changed since it was read.{newer} Staged now: {staged}.")


def require_current(app: App, number: int) -> None:
    """Version `number` is the latest, or rollbacks have brought it back since."""
    restores = dict(app.config_versions.filter(number__gt=number).values_list("number", "restored_from"))
    reached = max(restores, default=number)
    while (earlier := restores.get(reached)) is not None:
        reached = earlier
    if reached != number:
        last = latest(app)
        raise Failed(
            f"The config of {app} has changed since version {number}: {last.actor_name} published version "
            f"{last.number} ({last.summary}). Revert that first, or use config_rollback."
        )


def summary(changes: Sequence[Change]) -> str:
    more = len(changes) - MAX_NAMED
    return ", ".join(map(str, changes[:MAX_NAMED])) + (f" and {more} more" if more > 0 else "")


def staged_on(version: ConfigVersion) -> list[Change]:
    return version.config.changes_to(draft_on(version).config)
