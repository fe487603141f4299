"""What the config actions share."""

from collections.abc import Callable, Sequence
from typing import Any

from stardust_mcp.configs.public import (
    Change,
    ConfigPreview,
    ConfigRedactor,
    Entry,
    NeedsShell,
    fingerprint,
    redact_changes,
)
from stardust_mcp.sdk import AffectedResources, Escalate, Level, head_and_tail, schema

MAX_CHANGES = 50
MAX_SHOWN = 200
FINGERPRINT = schema.text("From config_history: refuse the call if anything was staged or published since")


def affected_by(previewed: Callable[[], ConfigPreview]) -> AffectedResources:
    """An approval holds for exactly what is published, which may be more than the call itself names."""
    try:
        changes = previewed().publishes
    except NeedsShell as refusal:
        raise Escalate(Level.SHELL, refusal.message) from None
    if not changes:
        return AffectedResources()
    seal = fingerprint("changes", repr([change.after for change in changes]))
    return AffectedResources(resolved={"publishes": list(map(str, changes)), "fingerprint": seal[:16]})


def describe_changes(redactor: ConfigRedactor, changes: Sequence[Change], name: str = "changes") -> dict[str, Any]:
    shown = [
        {
            "key": change.key,
            "scope": change.scope,
            "change": change.verb,
            "before": _value(change.before),
            "after": _value(change.after),
        }
        for change in redact_changes(redactor, changes[:MAX_CHANGES])
    ]
    return {name: shown, f"{name}_total": len(changes)}


def _value(entry: Entry | None) -> str | None:
    return None if entry is None else head_and_tail(entry.value, MAX_SHOWN)
