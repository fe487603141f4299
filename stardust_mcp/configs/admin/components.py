"""What the config pages share."""

from collections.abc import Sequence
from typing import Any

from django.db.models import QuerySet
from django.utils.html import format_html

from stardust_mcp.admin_ui import ui
from stardust_mcp.configs import history
from stardust_mcp.configs.entries import Change, Entry
from stardust_mcp.configs.models import ConfigVersion
from stardust_mcp.configs.redaction import ConfigRedactor

_TONES = {"added": "success", "changed": "info", "removed": "danger"}


def wording(result: dict[str, Any]) -> str:
    if result["changes_total"]:
        return f"Published version {result['publish_version']}. An app has it from its next start."
    return "Staged. Nothing is in effect until it is published." if result["staged_total"] else "Nothing changed."


def value_of(shown: Entry | None) -> str | None:
    if shown is None:
        return None
    if shown.secret:
        return ui.badge("secret")
    return ui.code(shown.value.replace("\n", "⏎"), 300) if shown.value else ui.badge("empty")


def change_table(redactor: ConfigRedactor, changes: Sequence[Change]) -> str:
    def cell(shown: Entry | None) -> str | None:
        if shown and shown.comment:
            return format_html('{} <span class="sd-muted">{}</span>', value_of(shown), shown.comment)
        return value_of(shown)

    rows = (
        (
            ui.badge(each.verb, _TONES[each.verb]),
            ui.code(each.key, 128),
            each.scope or None,
            *map(cell, (each.before, each.after)),
        )
        for each in history.redacted(redactor, changes)
    )
    return ui.table(("", "Key", "Scope", "Before", "After"), rows)


def version_table(versions: QuerySet[ConfigVersion], limit: int) -> str:
    rows = (
        (ui.link(each), ui.ago(each.create_time), each.actor_name, each.summary)
        for each in versions.defer("entries_json").order_by("-number")[:limit]
    )
    return ui.table((), rows, "Nothing is published yet.")
