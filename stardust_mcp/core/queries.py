"""Filters and deletions that every domain needs."""

import re
from typing import Any

from django.db.models import Q, QuerySet


def containing(keyword: str | None, *fields: str) -> Q:
    """Rows with `keyword`, taken literally and in any letter case, in one of the fields. No keyword, no filter."""
    if not keyword:
        return Q()
    # SQLite's LIKE knows the case of ASCII letters only.
    lookup, value = ("icontains", keyword) if keyword.isascii() else ("iregex", re.escape(keyword))
    return Q(*((f"{field}__{lookup}", value) for field in fields), _connector=Q.OR)


def equal_to(**values: object) -> Q:
    """Equality on each value that is not None: a filter that is left out filters nothing."""
    return Q(**{field: value for field, value in values.items() if value is not None})


def delete_in_batches(rows: QuerySet[Any], batch: int = 2000) -> int:
    """Keeps each write short, so that calls are not held up behind it."""
    deleted = 0
    while keys := list(rows.values_list("pk", flat=True)[:batch]):
        rows.model._base_manager.filter(pk__in=keys).delete()
        deleted += len(keys)
    return deleted
