"""Bringing a column under the current key, in short transactions, while others read and write it."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from django.db import models, transaction
from django.db.models.functions import Cast, Length

from stardust_mcp.core.queries import pause_after_write
from stardust_mcp.key_rotation.columns import Column
from stardust_mcp.protocol.failures import Failed

BATCH_ROWS = 200
BATCH_BYTES = 4 * 1024 * 1024  # a larger value is a batch of its own
MAX_PASSES = 10
_NAMED_ROWS = 5


@dataclass
class Result:
    rewritten: int = 0
    unreadable: int = 0
    unreadable_ids: list[Any] = field(default_factory=list)  # the first few


def reencrypt(column: Column) -> Result:
    """Returns only after a whole pass has found no value under a former key."""
    rewritten = 0
    for attempt in range(MAX_PASSES):
        result, found = Result(rewritten), False
        for batch in _batches(column):
            if stale := _stale(column, batch, result):
                found = True
                rewritten += _rewrite(column, stale)
        if not found:
            return result
        time.sleep(attempt / 5)  # for a row that was locked
    raise Failed(f"Values under a former key remain in {column}: a transaction holds them, or a process writes them.")


def _batches(column: Column) -> Iterator[list[Any]]:
    is_json = isinstance(column.stored_as, models.JSONField)
    size = Length(Cast(column.name, models.TextField()) if is_json else column.name)
    rows = remaining = column.model._base_manager.order_by("pk").values_list("pk", size)
    while page := list(remaining[:BATCH_ROWS]):
        batch, total = list[Any](), 0
        for pk, length in page:
            if batch and total + (length or 0) > BATCH_BYTES:
                yield batch
                batch, total = [], 0
            if length:
                batch.append(pk)
                total += length
        yield batch
        remaining = rows.filter(pk__gt=page[-1][0])


def _stale(column: Column, batch: list[Any], result: Result) -> list[Any]:
    stale = []
    for pk, value in column.model._base_manager.filter(pk__in=batch).values_list("pk", column.stored):
        try:
            if column.reencrypt(value) != value:
                stale.append(pk)
        except Failed:
            result.unreadable += 1
            result.unreadable_ids = [*result.unreadable_ids, pk][:_NAMED_ROWS]
    return stale


def _rewrite(column: Column, stale: list[Any]) -> int:
    """Reads each row again under its lock, so that no edit is undone. It waits for none, so that it cannot deadlock."""
    rows, rewritten = column.model._base_manager.order_by(), 0
    with pause_after_write(), transaction.atomic():
        locked = rows.filter(pk__in=stale).select_for_update(skip_locked=True, no_key=True)
        for pk, value in list(locked.values_list("pk", column.stored)):
            if (renewed := column.reencrypt(value)) != value:
                rewritten += rows.filter(pk=pk).update(**{column.name: models.Value(renewed, column.stored_as)})
    return rewritten
