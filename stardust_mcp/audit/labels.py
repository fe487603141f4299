"""Between the labels that the audit keeps, such as node:7, and the names that people know."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from unicodedata import normalize

from django.apps import apps
from django.core.exceptions import ValidationError
from django.db.models import Model, Q

from stardust_mcp.audit.models import Entry
from stardust_mcp.core.models import Named
from stardust_mcp.core.queries import containing


def label_of(row: Model) -> str:
    return f"{getattr(row, 'resource_type', row._meta.model_name)}:{row.pk}"


def join_labels(labels: Iterable[str]) -> str:
    joined = " ".join(dict.fromkeys(labels))
    return joined and f" {joined} "


def join_names(names: Mapping[str, str]) -> str:
    """A line for each, such as `7<tab>node:web-1`. No name has a tab or a line break."""
    parts = ((label.partition(":"), name) for label, name in names.items())
    return "".join(f"{pk}\t{kind}:{name}\n" for (kind, _, pk), name in parts)


def names_in(entry: Entry) -> dict[str, str]:
    """By label, the names that the entry's resources had at the time."""
    parts = re.findall(r"(\d+)\t(\w+):(.*)\n", entry.names)
    return {f"{kind}:{pk}": name for pk, kind, name in parts}


def ids_in(entry: Entry, kind: str) -> list[int]:
    """Of the entry's resources of one type."""
    return [int(pk) for pk in re.findall(rf" {kind}:(\d{{1,18}})(?= )", entry.resources)]


@cache
def _named_models() -> dict[str, type[Named]]:
    named = (model for model in apps.get_models() if issubclass(model, Named))
    return {getattr(model, "resource_type", model._meta.model_name or ""): model for model in named}


def row_named(kind: str, name: str) -> Named | None:
    model = _named_models().get(kind)
    return model._default_manager.filter(Named.called(name)).first() if model else None


def touching(text: str) -> Q:
    """The entries about `node:web-1`: the node that has this name or last had it, and any that had it at the time.

    Digits are an id if a row has that id, or if none has had that name. `node:"7"` is always a name.
    """
    kind, colon, name = (part.strip() for part in normalize("NFC", text).partition(":"))
    kind = kind.lower()
    if not (colon and kind and name):
        raise ValidationError("Expected a type and a name or an id, such as node:web-1.")
    if name.isdecimal() and len(name) < 19 and rows_of([f"{kind}:{name}"]):
        return _labelled(kind, name)
    name = name[1:-1] if re.fullmatch(r'"\d+"', name) else name
    line = f"\t{kind}:{name}\n"
    named_then = containing(line, "names")
    if row := row_named(kind, name):
        return named_then | _labelled(kind, row.pk)
    if last := Entry.objects.filter(named_then).only("names").last():
        found = re.search(rf"(\d+){re.escape(line)}", last.names, re.IGNORECASE)
        return named_then | _labelled(kind, found[1]) if found else named_then
    if name.isdecimal():
        return _labelled(kind, name)
    raise ValidationError(f"There is no {kind} named {name!r}, and none had that name in the audit. Try its id.")


def _labelled(kind: str, pk: object) -> Q:
    return Q(resources__contains=join_labels([f"{kind}:{pk}"]))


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
