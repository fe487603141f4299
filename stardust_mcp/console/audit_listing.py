"""Entries as the admin shows them."""

import json
from collections.abc import Mapping, Sequence

from django.utils import timezone
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString
from django.utils.text import Truncator

from stardust_mcp.admin_ui import html
from stardust_mcp.audit.labels import names_in, rows_of
from stardust_mcp.audit.models import Entry
from stardust_mcp.core.models import Named
from stardust_mcp.core.text import visible

MAX_LISTED_RESOURCES = 3


def entries_table(entries: Sequence[Entry], empty: str) -> SafeString:
    existing = rows_of(label for entry in entries for label in entry.resources.split()[:MAX_LISTED_RESOURCES])
    rows = (
        (
            html.link(entry, f"{local_time(entry)} {timezone.localtime(entry.time):%Z}"),
            visible(Truncator(entry.actor_name or entry.caller_ip).chars(40)),
            html.code(entry.action or entry.tool, 40),
            outcome_badges(entry),
            resource_links(entry, existing, MAX_LISTED_RESOURCES),
            format_html('{}<div class="sd-muted">{}</div>', html.code(gist(entry), 200), visible(entry.error[:200])),
        )
        for entry in entries
    )
    table = html.table(("Time", "Who", "Action", "Outcome", "Resources", "Arguments"), rows, empty)
    return format_html('<div class="sd-entries">{}</div>', table)


def outcome_badges(entry: Entry) -> SafeString:
    window = html.badge(f"in window {entry.window_id}", "info") if entry.window_id else ""
    return format_html("{} {}", html.badge(entry.shown_outcome), window)


def named(label: str, names: Mapping[str, str]) -> str:
    return f"{names[label]} ({label})" if label in names else label


def resource_links(entry: Entry, existing: Mapping[str, Named], limit: int | None = None) -> SafeString:
    """Each under the name that it had at the time, or else under its present one."""
    labels, names = entry.resources.split(), names_in(entry)
    shown = [
        (html.link(row, names.get(label, row.name)) if (row := existing.get(label)) else visible(named(label, names)),)
        for label in labels[:limit]
    ]
    more = [(f"{len(labels) - len(shown)} more",)] if len(labels) > len(shown) else []
    return format_html_join(", ", "{}", shown + more) or SafeString("-")


def readable(arguments: str) -> str:
    """Indented, unless the JSON was cut."""
    try:
        return json.dumps(json.loads(arguments), indent=2, ensure_ascii=False)
    except (ValueError, RecursionError):
        return arguments


def local_time(entry: Entry) -> str:
    return f"{timezone.localtime(entry.time):%Y-%m-%d %H:%M:%S}"


def gist(entry: Entry) -> str:
    """Without the wrapping of invoke_action, which would fill the cell."""
    wrapping = f'{{"action_name": "{entry.action}", "params": '
    return entry.arguments.removeprefix(wrapping)[:-1] if entry.arguments.startswith(wrapping) else entry.arguments
