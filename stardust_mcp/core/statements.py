"""SQL that every call runs, sent straight to the driver: Django's cursor takes as long as such a statement."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from django.db import DEFAULT_DB_ALIAS, connections


class Outcome(NamedTuple):
    rows: list[tuple[Any, ...]]
    changed: int


class Statement:
    def __init__(self, sql: str) -> None:
        """`sql` has Django's placeholders: `%s` or `%(name)s`."""
        marks = {"%%": "%", "%s": "?"}
        for_sqlite = re.sub(r"%%|%s|%\((\w+)\)s", lambda mark: marks.get(mark[0]) or f":{mark[1]}", sql)
        self._sql, self._for_sqlite = sql.strip(), for_sqlite  # `retrying_reads` knows a read by its first word

    def run(self, params: Sequence[Any] | Mapping[str, Any]) -> Outcome:
        """Raises Django's errors."""
        database = connections[DEFAULT_DB_ALIAS]
        if database.execute_wrappers:  # only Django's cursor calls them, and `retrying_reads` is one
            with database.cursor() as cursor:
                cursor.execute(self._sql, params)
                return Outcome(cursor.fetchall() if cursor.description else [], cursor.rowcount)
        if database.connection is None:
            database.ensure_connection()
        with database.wrap_database_errors:
            if database.vendor == "sqlite":
                cursor = database.connection.execute(self._for_sqlite, params)
                return Outcome(cursor.fetchall(), cursor.rowcount)
            cursor = database.connection.execute(self._sql, params)
            has_rows = cursor.rownumber is not None  # psycopg builds `description` anew each time
            return Outcome(cursor.fetchall() if has_rows else [], cursor.rowcount)
