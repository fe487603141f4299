"""What the config actions share."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from actions._earlier_steps import config_steps
from stardust_mcp.configs.public import (
    Change,
    ConfigPreview,
    ConfigRedactor,
    Entry,
    NeedsShell,
    config_diff,
    draft_on,
    fingerprint,
    fingerprint_of,
    latest_version,
    redact_changes,
)
from stardust_mcp.sdk import (
    Action,
    AffectedResources,
    App,
    Call,
    Escalate,
    Level,
    Need,
    Preview,
    PreviewPart,
    head_and_tail,
    schema,
)

MAX_CHANGES = 50
MAX_SHOWN = 200
FINGERPRINT = schema.text("From config_history: refuse the call if anything was staged or published since")


class ConfigChange(Action):
    """The base of the actions that may publish."""

    module = "config"
    level = Level.OPERATE
    needs = [Need(App, "app_id")]
    permissions = ["configs.change_configuration"]

    @abstractmethod
    def preview(self, call: Call) -> ConfigPreview: ...

    def affects(self, call: Call) -> AffectedResources:
        """An approval holds for exactly what is published, which may be more than the call itself names."""
        try:
            preview = self.preview(call)
        except NeedsShell as refusal:
            raise Escalate(Level.SHELL, refusal.message) from None
        resolved: dict[str, Any] = {"config_version": preview.base.number} if call.in_plan else {}
        if changes := preview.publishes:
            seal = fingerprint("changes", repr([change.after for change in changes]))
            resolved |= {"publishes": list(map(str, changes)), "fingerprint": seal[:16]}
        return AffectedResources(resolved=resolved)

    def changed_by_earlier_steps(self, call: Call) -> list[str]:
        return ["config_version", "publishes", "fingerprint"] if is_as_the_plan_left_it(call) else []

    def preview_change(self, call: Call) -> Preview:
        app, preview = call.one(App), self.preview(call)
        if changes := preview.publishes:
            number = "a version" if config_steps(call, app.pk) else f"version {preview.base.number + 1}"
            summary = f"Publish {number} of the config of {app}. It applies from the next start"
            return Preview(summary, [PreviewPart(f"Config of {app}", config_diff(app, changes), "diff")], True)
        if call.params.get("publish") and config_steps(call, app.pk):
            return Preview(f"Publish what the earlier steps stage in the config of {app}", revertible=True)
        staged = preview.leaves_staged
        parts = [PreviewPart("Staged afterwards", config_diff(app, staged), "diff")] if staged else []
        return Preview(f"Publish nothing in the config of {app}. What is only staged cannot be reverted", parts)


def current_fingerprint(app: App) -> str:
    latest = latest_version(app)
    return fingerprint_of(latest, draft_on(latest))


def is_as_the_plan_left_it(call: Call) -> bool:
    """Whether an earlier step changed the app's config, and nobody has staged or published anything since."""
    app, writers = call.one(App), ("config_set", "config_rollback", "config_discard")
    results = [step.result for step in call.earlier_steps if step.action in writers and step.params["app_id"] == app.pk]
    return bool(results and results[-1] and results[-1]["fingerprint"] == current_fingerprint(app))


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
