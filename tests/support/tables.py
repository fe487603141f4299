"""The whole database at one moment, to compare with and to return to."""

from functools import cache

from django.apps import apps
from django.db import connection, transaction


@cache
def _models():
    return [each for each in apps.get_models(include_auto_created=True) if each._meta.managed and not each._meta.proxy]


@cache
def _columns(model):
    """The primary key first."""
    fields = sorted(model._meta.local_concrete_fields, key=lambda field: not field.primary_key)
    return [connection.ops.quote_name(field.column) for field in fields]


class Snapshot:
    """Read with plain SQL, which is quick enough to do after every request."""

    def __init__(self):
        self.rows = {}
        with connection.cursor() as cursor:
            for model in _models():
                cursor.execute(f'SELECT {", ".join(_columns(model))} FROM "{model._meta.db_table}"')
                self.rows[model] = {row[0]: row for row in cursor.fetchall()}

    def changes(self):
        """The model and id of each row that was added, changed or deleted since."""
        now = Snapshot().rows
        return {
            (model, pk)
            for model, then in self.rows.items()
            if then != now[model]
            for pk in then.keys() | now[model].keys()
            if then.get(pk) != now[model].get(pk)
        }

    def undo(self, changes):
        with transaction.atomic(), connection.cursor() as cursor:
            for model, pk in changes:
                cursor.execute(f'DELETE FROM "{model._meta.db_table}" WHERE {_columns(model)[0]} = %s', [pk])
            for model, pk in changes:
                if row := self.rows[model].get(pk):
                    columns, places = ", ".join(_columns(model)), ", ".join(["%s"] * len(row))
                    cursor.execute(f'INSERT INTO "{model._meta.db_table}" ({columns}) VALUES ({places})', row)


def start_ids_afresh():
    """Gives the next row of every table the same id, and returns it. No id within 500 below it was ever used."""
    tables = [model._meta for model in _models() if model._meta.auto_field]
    with transaction.atomic(), connection.cursor() as cursor:
        is_sqlite = connection.vendor == "sqlite"
        cursor.execute(
            "SELECT max(seq) FROM sqlite_sequence" if is_sqlite else "SELECT max(last_value) FROM pg_sequences"
        )
        last = max(cursor.fetchone()[0] // 1000 + 2, 7310) * 1000  # too long to be a count, a port or a year
        for table in tables:
            if is_sqlite:
                cursor.execute("DELETE FROM sqlite_sequence WHERE name = %s", [table.db_table])
                cursor.execute("INSERT INTO sqlite_sequence VALUES (%s, %s)", [table.db_table, last])
            else:
                cursor.execute(
                    "SELECT setval(pg_get_serial_sequence(%s, %s), %s)", [table.db_table, table.pk.column, last]
                )
    return last + 1
