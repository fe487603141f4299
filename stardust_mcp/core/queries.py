"""Filters and deletions that every domain needs."""

import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from django.db import connection
from django.db.models import Q, QuerySet

_LONGEST_SQLITE_NAP = 0.1


def containing(keyword: str | None, *fields: str) -> Q:
    """Rows with `keyword`, taken literally and in any letter case, in one of the fields. No keyword, no filter."""
    return any_field(fields, *keyword_lookup(keyword)) if keyword else Q()


def keyword_lookup(keyword: str) -> tuple[str, str]:
    """The lookup, and its value. SQLite's LIKE knows the case of ASCII letters only."""
    return ("icontains", keyword) if keyword.isascii() else ("iregex", re.escape(keyword))


def any_field(fields: Iterable[str], lookup: str, value: str) -> Q:
    return Q(*((f"{field}__{lookup}", value) for field in fields), _connector=Q.OR)


def equal_to(**values: object) -> Q:
    """Equality on each value that is not None: a filter that is left out filters nothing."""
    return Q(**{field: value for field, value in values.items() if value is not None})


def filtered_out(unfiltered: QuerySet[Any]) -> str:
    """Why a list is empty if its filters are the cause, or else "". Pass only rows that the caller may see."""
    count = unfiltered.count()
    return f"Nothing matches these filters. Without them, the total is {count}." if count else ""


@contextmanager
def pause_after_write() -> Iterator[None]:
    """Pauses after one write of a series. SQLite's waiting writers nap between tries, and would miss a short gap."""
    began = time.monotonic()
    yield
    if connection.vendor == "sqlite" and not connection.in_atomic_block:
        time.sleep(min(2 * (time.monotonic() - began), _LONGEST_SQLITE_NAP))


def delete_in_batches(rows: QuerySet[Any], batch: int = 2000) -> int:
    """Keeps each write short, so that calls are not held up behind it."""
    deleted = 0
    while keys := list(rows.values_list("pk", flat=True)[:batch]):
        with pause_after_write():
            rows.model._base_manager.filter(pk__in=keys).delete()
        deleted += len(keys)
    return deleted


def lock_until_commit(number: int) -> None:
    """Waits until no other transaction holds this lock. On SQLite, every transaction has the database to itself."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [number])
