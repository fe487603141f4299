"""Between the labels that the audit keeps, such as node:7, and the names that people know."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from django.apps import apps
from django.core.exceptions import ValidationError
from django.db.models import Model

from stardust_mcp.core.models import Named


def label_of(row: Model) -> str:
    return f"{getattr(row, 'resource_type', row._meta.model_name)}:{row.pk}"


def join_labels(labels: Iterable[str]) -> str:
    joined = " ".join(dict.fromkeys(labels))
    return joined and f" {joined} "


@cache
def _named_models() -> dict[str, type[Named]]:
    named = (model for model in apps.get_models() if issubclass(model, Named))
    return {getattr(model, "resource_type", model._meta.model_name or ""): model for model in named}


def row_named(kind: str, name: str) -> Named | None:
    model = _named_models().get(kind)
    return model._default_manager.filter(Named.called(name)).first() if model else None


def label_for(text: str) -> str:
    """`node:web-1` or `node:7` as `node:7`. Digits are an id, which also finds a row that has been deleted."""
    kind, colon, reference = (part.strip() for part in text.partition(":"))
    kind = kind.lower()
    if not (colon and kind and reference):
        raise ValidationError("Expected a type and a name or an id, such as node:web-1.")
    if reference.isdecimal():
        return f"{kind}:{reference}"
    if row := row_named(kind, reference):
        return f"{kind}:{row.pk}"
    raise ValidationError(f"There is no {kind} named {reference!r}. For one that was deleted, give its id.")


def rows_of(labels: Iterable[str]) -> dict[str, Named]:
    """Those of the labelled rows that have a name and still exist, in one query for each type."""
    ids = defaultdict(set)
    for label in labels:
        kind, _, pk = label.partition(":")
        if kind in _named_models() and pk.isdecimal():
            ids[kind].add(int(pk))
    return {
        f"{kind}:{pk}": row
        for kind, wanted in ids.items()
        for pk, row in _named_models()[kind]._default_manager.only("name").in_bulk(wanted).items()
    }
