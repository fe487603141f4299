"""What the config actions share."""

from collections.abc import Callable, Sequence
from typing import Any

from stardust_mcp.configs.public import (
    Change,
    ConfigPreview,
    ConfigRedactor,
    Entry,
    NeedsShell,
    config_diff,
    fingerprint,
    redact_changes,
)
from stardust_mcp.sdk import AffectedResources, App, Escalate, Level, Preview, PreviewPart, head_and_tail, schema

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


def show(app: App, preview: ConfigPreview) -> Preview:
    if changes := preview.publishes:
        summary = f"Publish version {preview.base.number + 1} of the config of {app}. It applies from the next start"
        return Preview(summary, [PreviewPart(f"Config of {app}", config_diff(app, changes), "diff")], revertible=True)
    staged = preview.leaves_staged
    parts = [PreviewPart("Staged afterwards", config_diff(app, staged), "diff")] if staged else []
    return Preview(f"Publish nothing in the config of {app}. What is only staged cannot be reverted", parts)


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
