"""Rows as JSON lines, in a form that neither SQLite nor PostgreSQL has a claim on."""

import base64
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from django.db import connection, models
from django.db.migrations.loader import MigrationLoader
from django.db.models.functions import Cast

from stardust_mcp.core.fields import EncryptedTextField

Table = type[models.Model]


def tables_at(migrations: list[tuple[str, str]]) -> dict[str, Table]:
    """The models as those migrations leave them, so that an older backup is read with its own columns."""
    apps = MigrationLoader(None).project_state(migrations).apps
    found = apps.get_models(include_auto_created=True)
    return {model._meta.db_table: model for model in found if model._meta.managed and not model._meta.proxy}


@contextmanager
def snapshot() -> Iterator[None]:
    """Reads see one moment, and hold up no writer. Not `atomic`, which on SQLite takes the write lock."""
    with connection.cursor() as cursor:
        cursor.execute("BEGIN" if connection.vendor == "sqlite" else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        try:
            yield
        finally:
            cursor.execute("ROLLBACK")


def dump(table: Table) -> Iterator[str]:
    fields = table._meta.concrete_fields
    columns = [Cast(f.attname, models.TextField()) if isinstance(f, EncryptedTextField) else f.attname for f in fields]
    yield json.dumps([field.name for field in fields]) + "\n"
    for row in table._base_manager.order_by("pk").values_list(*columns).iterator(chunk_size=100):
        yield json.dumps(row, default=_as_text) + "\n"


def load(table: Table, lines: Iterable[bytes]) -> None:
    """By SQL, since saving a model would set its times anew and run its signals."""
    rows, quote = map(json.loads, lines), connection.ops.quote_name
    by_name = {field.name: field for field in table._meta.concrete_fields}
    fields = [by_name[name] for name in next(rows)]
    columns, marks = ", ".join(quote(str(field.column)) for field in fields), ", ".join(["%s"] * len(fields))
    with connection.cursor() as cursor:
        while batch := [list(map(_stored, fields, row)) for row in islice(rows, 100)]:
            cursor.executemany(f"INSERT INTO {quote(table._meta.db_table)} ({columns}) VALUES ({marks})", batch)


def last_id(table: Table) -> int:
    """The last id handed out, even to a row since deleted: a grant that names it must never cover a new row."""
    if not table._meta.auto_field:
        return 0
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("SELECT max(seq) FROM sqlite_sequence WHERE name = %s", [table._meta.db_table])
        else:
            cursor.execute("SELECT pg_sequence_last_value(pg_get_serial_sequence(%s, %s))", _id_column(table))
        handed_out = cursor.fetchone()[0]
    return int(max(handed_out or 0, table._base_manager.aggregate(highest=models.Max("pk"))["highest"] or 0))


def set_last_id(table: Table, value: int) -> None:
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("DELETE FROM sqlite_sequence WHERE name = %s", [table._meta.db_table])
            cursor.execute("INSERT INTO sqlite_sequence (name, seq) VALUES (%s, %s)", [table._meta.db_table, value])
        else:
            cursor.execute("SELECT setval(pg_get_serial_sequence(%s, %s), %s)", [*_id_column(table), value])


def _id_column(table: Table) -> list[str]:
    return [table._meta.db_table, str(table._meta.pk.column)]


def _as_text(value: object) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes | memoryview) else str(value)


def _stored(field: models.Field[Any, Any], value: Any) -> Any:
    if value is None or isinstance(field, EncryptedTextField):
        return value
    return field.get_db_prep_save(field.to_python(value), connection)
