"""Querysets whose SQL is built once. Building it takes the ORM ten times as long as the database needs to run it.

Only statements are kept, never rows.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from datetime import date, datetime
from functools import lru_cache, wraps
from operator import itemgetter
from typing import Any, ParamSpec, TypeVar

from django.core.exceptions import EmptyResultSet
from django.db import DEFAULT_DB_ALIAS, connection, connections, models
from django.db.models import Expression, QuerySet, Value, prefetch_related_objects
from django.db.models.query import FlatValuesListIterable, ModelIterable, ValuesListIterable, get_related_populators

from stardust_mcp.core.statements import Statement

P = ParamSpec("P")
T = TypeVar("T")
_KEPT = 1024  # statements in each process
_FIELDS: dict[type, Any] = {int: models.BigIntegerField(), str: models.TextField(), datetime: models.DateTimeField()}
_AS_VALUES: dict[type, Callable[[list[Any]], Any]] = {FlatValuesListIterable: itemgetter(0), ValuesListIterable: tuple}


def prepared(build: Callable[P, QuerySet[Any, T]]) -> Callable[P, list[T]]:
    """Turns a function that builds a queryset from its arguments alone into one that returns the rows.

    Positional arguments choose the statement, and must be hashable. Keyword arguments are its parameters: an int, a
    str or a datetime each, for which `build` gets an expression. A queryset that holds a time of its own or is built
    with another query's help cannot be kept, and is built for each call. What it prefetches goes through the ORM.
    """

    @wraps(build)
    def fetch(*shape: P.args, **values: P.kwargs) -> list[T]:
        parameters: Any = tuple((name, type(value)) for name, value in values.items())
        query = _prepare(build, shape, parameters)
        if query:
            return query.fetch(values)
        expressions: Any = {name: Value(value, _FIELDS[type(value)]) for name, value in values.items()}
        return list(build(*shape, **expressions))

    return fetch


def exists(model: type[models.Model], **lookups: int | str | datetime) -> bool:
    """`filter(**lookups).exists()`, for a poll that mostly finds nothing. Of a choice, pass its `value`."""
    return bool(_any_row(model, **lookups))


@prepared
def _any_row(model: type[models.Model], **lookups: int | str | datetime) -> QuerySet[Any, Any]:
    return model._default_manager.filter(**lookups).order_by().values_list("pk", flat=True)[:1]


class _Parameter(Expression):
    def __init__(self, name: str, kind: type) -> None:
        super().__init__(_FIELDS[kind])
        self.name = name

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, tuple[Any, ...]]:
        return "%s", (self,)

    def get_group_by_cols(self) -> list[Any]:
        return []


class _Query:
    """Repeats what Django's ModelIterable does with a compiler."""

    def __init__(self, rows: QuerySet[Any]) -> None:
        compiler: Any = rows.query.get_compiler(DEFAULT_DB_ALIAS)
        self._model, self._statement = rows.model, None
        self._prefetches = rows._prefetch_related_lookups  # type: ignore[attr-defined]
        try:
            sql, self._params = compiler.as_sql()
        except EmptyResultSet:
            return
        select, shape = compiler.select, compiler.klass_info
        self._statement = Statement(sql)
        self._converters = compiler.get_converters([column for column, *_ in select[: compiler.col_count]]).items()
        self._as_values = _AS_VALUES.get(rows._iterable_class)
        if not self._as_values:
            self._own_columns = slice(shape["select_fields"][0], shape["select_fields"][-1] + 1)
            self._own_fields = [column.target.attname for column, *_ in select[self._own_columns]]
            self._joined = get_related_populators(shape, select, DEFAULT_DB_ALIAS)  # type: ignore[call-arg]  # stubs of 6.1
            self._annotations = compiler.annotation_col_map.items()

    def fetch(self, values: Mapping[str, Any]) -> list[Any]:
        if not self._statement:
            return []
        database = connections[DEFAULT_DB_ALIAS]
        params = [
            _adapted(values[each.name], database) if isinstance(each, _Parameter) else each for each in self._params
        ]
        found = self._converted(self._statement.run(params).rows, database)
        if self._as_values:
            return list(map(self._as_values, found))
        instances = list(map(self._instance, found))
        if self._prefetches:
            prefetch_related_objects(instances, *self._prefetches)
        return instances

    def _converted(self, rows: Iterable[tuple[Any, ...]], database: Any) -> Iterator[list[Any]]:
        for row in map(list, rows):
            for index, (converters, column) in self._converters:
                for convert in converters:
                    row[index] = convert(row[index], column, database)
            yield row

    def _instance(self, row: list[Any]) -> Any:
        instance = self._model.from_db(DEFAULT_DB_ALIAS, self._own_fields, row[self._own_columns])
        for populator in self._joined:
            populator.populate(row, instance)
        for name, index in self._annotations:
            setattr(instance, name, row[index])
        return instance


@lru_cache(_KEPT)
def _prepare(
    build: Callable[..., Any], shape: tuple[Hashable, ...], parameters: tuple[tuple[str, type], ...]
) -> _Query | None:
    queries: list[str] = []

    def note(execute: Callable[..., Any], sql: str, *rest: Any) -> Any:
        queries.append(sql)
        return execute(sql, *rest)

    with connection.execute_wrapper(note):
        rows = build(*shape, **{name: _Parameter(name, kind) for name, kind in parameters})
    if queries or rows._known_related_objects or _holds(rows.query, date) or _prefetches_vary(rows):
        return None
    return _Query(rows) if rows._iterable_class in (ModelIterable, *_AS_VALUES) else None


def _prefetches_vary(rows: Any) -> bool:
    querysets = [getattr(lookup, "queryset", None) for lookup in rows._prefetch_related_lookups]
    return any(_holds(each.query, date, _Parameter) or _prefetches_vary(each) for each in querysets if each is not None)


def _holds(node: Any, *kinds: type) -> bool:
    """Whether a query, or a part of one, has a value of one of these types."""
    if isinstance(node, list | tuple):
        return any(_holds(each, *kinds) for each in node)
    if hasattr(node, "annotations"):  # a query
        return _holds([node.where, *node.annotations.values(), *node.combined_queries], *kinds)
    inner = [getattr(node, "rhs", None), getattr(node, "value", None)]
    return isinstance(node, kinds) or (node is not None and _holds(inner + _sources(node), *kinds))


def _sources(node: Any) -> list[Any]:
    return list(node.get_source_expressions()) if hasattr(node, "get_source_expressions") else []


def _adapted(value: object, database: Any) -> object:
    return database.ops.adapt_datetimefield_value(value) if isinstance(value, datetime) else value
