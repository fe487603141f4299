"""What each version changed, as it may be shown."""

from collections.abc import Sequence
from dataclasses import replace

from stardust_mcp.catalog.models import App
from stardust_mcp.configs.entries import Change, Config
from stardust_mcp.configs.redaction import ConfigRedactor


def changes_in(app: App, numbers: Sequence[int]) -> dict[int, list[Change]]:
    """By version, against the one before it."""
    versions = app.config_versions.filter(number__in={*numbers, *(number - 1 for number in numbers)})
    configs = {version.number: version.config for version in versions}
    return {number: configs.get(number - 1, Config()).changes_to(configs[number]) for number in numbers}


def redacted(redactor: ConfigRedactor, changes: Sequence[Change]) -> list[Change]:
    return [
        replace(
            change,
            before=change.before and redactor.show(change.before),
            after=change.after and redactor.show(change.after),
        )
        for change in changes
    ]


def as_diff(app: App, changes: Sequence[Change]) -> str:
    """Without the values of secrets, stored or not yet."""
    lines = []
    for change in redacted(ConfigRedactor(app, [change.after for change in changes if change.after]), changes):
        for sign, entry in ("-", change.before), ("+", change.after):
            if entry:
                scope, comment = entry.scope and f"[{entry.scope}] ", entry.comment and f"  # {entry.comment}"
                lines += [sign + line for line in f"{scope}{entry.key}={entry.value}{comment}".splitlines()]
    return "\n".join(lines)
