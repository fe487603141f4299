"""Applying an inventory: all of it or nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction

from stardust_mcp.audit.recorder import record_change
from stardust_mcp.core.actor import Actor
from stardust_mcp.core.cli import explain
from stardust_mcp.core.discovery import declared_in_apps
from stardust_mcp.inventory.batch import Batch, name_key
from stardust_mcp.inventory.sections import Change, Row, Section, plain_keys, refuse_unknown_keys
from stardust_mcp.protocol.failures import Failed, Failure


def apply(actor: Actor, document: Any, *, dry_run: bool = False) -> list[Change]:
    """`document` is as `inventory_file.read` returns it: its scalars are text or None."""
    sections: dict[str, Section[Any]] = {each.key: each for each in declared_in_apps("inventory", "SECTIONS")}
    if not isinstance(document, dict):
        raise Failed(f"An inventory is a mapping with any of these sections: {', '.join(sections)}.")
    with _blaming("the top level"):
        document = plain_keys(document)
        refuse_unknown_keys(document, tuple(sections))
    order = dict.fromkeys(key for section in sections.values() for key in (*section.refers_to, section.key))
    checked = {sections[key]: _checked_rows(sections[key], document.get(key) or []) for key in order}
    with transaction.atomic():  # on SQLite, this takes the write lock
        changes = [change for section, rows in checked.items() for change in _apply_section(section, rows)]
        if made := [f"{each.verb} {each.section}/{each.name}" for each in changes if each.created or each.keys]:
            record_change(actor, "apply", {"changes": made})
        transaction.set_rollback(dry_run)
    return changes


def _apply_section(section: Section[Any], rows: dict[str, Row]) -> Iterator[Change]:
    batch = Batch()
    for place, row in rows.items():
        with _blaming(place):
            yield section.apply(row, batch)
    batch.flush()


def _checked_rows(section: Section[Any], written: Any) -> dict[str, Row]:
    """In the order in which to apply them, each under its place in the file."""
    if not isinstance(written, list):
        raise Failed(f"{section.key}: expected a list of rows, each starting with '- name:'. Nothing was changed.")
    rows: list[Row] = []
    numbers: dict[str, int] = {}
    for number, row in enumerate(written, 1):
        if row is None:
            continue
        with _blaming(f"{section.key}, row {number}"):
            if not isinstance(row, dict):
                raise ValidationError("Expected keys with values, such as 'name: web-1'.")
            row = plain_keys(row)
            if not isinstance(name := row.get("name"), str) or not name.strip():
                raise ValidationError({"name": "Every row needs one."})
            if (first := numbers.setdefault(name_key(name), number)) != number:
                raise ValidationError({"name": f"Row {first} is {name!r} too."})
            rows.append(row)
    with _blaming(section.key):
        rows = section.order(rows)
    placed = {f"{section.key}, row {numbers[name_key(row['name'])]} ({row['name']})": row for row in rows}
    for place, row in placed.items():
        with _blaming(place):
            section.check(row)
    return placed


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except (ValidationError, Failure) as error:
        raise Failed(f"{place}: {explain(error)} Nothing was changed.") from None
