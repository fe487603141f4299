"""Entries as JSON Lines or CSV, a line at a time."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from django.db.models import QuerySet

from stardust_mcp.audit.labels import names_in
from stardust_mcp.audit.models import Entry
from stardust_mcp.core.times import iso

COLUMNS = (
    *("id", "time", "kind", "actor_kind", "actor_name", "token_id", "token_name", "tool", "action", "outcome"),
    *("success", "error", "duration_ms", "resources", "arguments", "full_arguments", "exit_code", "output"),
    *("approver", "caller_ip", "user_agent", "client_name", "sequence", "seal", "resource_names"),
    *("held", "window_id"),
)


def as_row(entry: Entry) -> dict[str, Any]:
    derived = {
        "time": iso(entry.time),
        "token_name": entry.actor_name if entry.token_id else "",
        "resources": entry.resources.split(),
        "resource_names": names_in(entry),
    }
    return {name: derived[name] if name in derived else getattr(entry, name) for name in COLUMNS}


def jsonl_lines(entries: Iterable[Entry]) -> Iterator[str]:
    return (json.dumps(row) + "\n" for row in map(as_row, entries))


def csv_lines(entries: Iterable[Entry]) -> Iterator[str]:
    table: Iterable[Iterable[Any]] = chain([COLUMNS], (map(_cell, row.values()) for row in map(as_row, entries)))
    for cells in table:
        line = io.StringIO()
        csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(cells)
        yield line.getvalue()


FORMATS = {"jsonl": jsonl_lines, "csv": csv_lines}


def oldest_first(entries: QuerySet[Entry]) -> Iterator[Entry]:
    return entries.order_by("pk").iterator(chunk_size=500)


def _cell(value: Any) -> Any:
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, list):
        return " ".join(value)
    # A spreadsheet runs a cell that starts like a formula.
    if isinstance(value, str) and (value.startswith(("\t", "\r", "\n")) or value.lstrip().startswith(tuple("=+-@"))):
        return f"'{value}"
    return value
