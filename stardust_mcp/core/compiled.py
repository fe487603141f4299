"""A look-up by id whose SQL is compiled once. Compiling takes the ORM ten times as long as the query itself.

Only the statement is kept, never a row. This repeats what Django's ModelIterable does with a compiler.
"""

from typing import Any, Generic, TypeVar

from django.core.exceptions import EmptyResultSet
from django.db import DEFAULT_DB_ALIAS
from django.db.models import Model, QuerySet
from django.db.models.query import get_related_populators

from stardust_mcp.core.statements import Statement

M = TypeVar("M", bound=Model)
_ANY_ID = -0x5D_1D_5D_1D  # marks the id's place among the parameters


class CompiledLookup(Generic[M]):
    def __init__(self, rows: QuerySet[M]) -> None:
        """`rows` may join and defer, but neither annotate, nor prefetch, nor depend on the time."""
        self._model = rows.model
        self._compiler: Any = rows.filter(pk=_ANY_ID).query.get_compiler(DEFAULT_DB_ALIAS)
        try:
            sql, self._params = self._compiler.as_sql()
        except EmptyResultSet:
            self._statement = None
            return
        self._statement = Statement(sql)
        select, shape = self._compiler.select, self._compiler.klass_info
        self._converters = self._compiler.get_converters([column for column, *_ in select])
        self._own_fields = [select[index][0].target.attname for index in shape["select_fields"]]
        self._joined = get_related_populators(shape, select, DEFAULT_DB_ALIAS)  # type: ignore[call-arg]  # stubs of 6.1

    def get(self, pk: int) -> M | None:
        if self._statement is None or not 0 < pk < 2**63:
            return None
        found = self._statement.run([pk if value == _ANY_ID else value for value in self._params]).rows
        for values in self._compiler.apply_converters(found, self._converters):
            row = self._model.from_db(DEFAULT_DB_ALIAS, self._own_fields, values[: len(self._own_fields)])
            for populator in self._joined:
                populator.populate(values, row)
            return row
        return None
