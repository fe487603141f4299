"""Applying a long section in a few queries, since SQLite lets nobody else write meanwhile."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast
from unicodedata import normalize

from stardust_mcp.core.models import Named

N = TypeVar("N", bound=Named)
Find = Callable[[type[Any], str], Any]


def find_by_name(model: type[N], name: str) -> N | None:
    return model._default_manager.filter(Named.called(name)).first()


class Batch:
    """The rows that one section looks up, each model's read once, and those that it has yet to save."""

    def __init__(self) -> None:
        self._rows: dict[type[Named], dict[str, Named]] = {}
        self._unsaved: list[Any] = []
        self.default: Callable[[Callable[[], Named]], Named] = cache(lambda get_or_create: get_or_create())

    def find(self, model: type[N], name: str) -> N | None:
        row = self._rows_of(model).get(name_key(name))
        if row and row.pk is None:
            self.flush()  # what refers to it needs its id
        if row and not name.isascii() and row.name != name.strip() and row != (found := find_by_name(model, name)):
            return found  # SQLite tells É from é
        return cast(N | None, row)

    def save_later(self, row: Named) -> None:
        self._rows_of(type(row))[name_key(row.name)] = row
        self._unsaved.append(row)

    def flush(self) -> None:
        rows, self._unsaved = self._unsaved, []
        if rows:
            type(rows[0]).bulk_save(rows)

    def _rows_of(self, model: type[Named]) -> dict[str, Named]:
        if model not in self._rows:
            by_id = model._default_manager.in_bulk()
            for field in (each for each in model._meta.fields if each.related_model is model):
                for row in by_id.values():  # so that a walk along them sees what is not saved yet
                    setattr(row, field.name, by_id.get(getattr(row, field.attname)))
            self._rows[model] = {name_key(row.name): row for row in by_id.values()}
        return self._rows[model]


def name_key(name: str) -> str:
    return normalize("NFC", name.strip()).lower()
