"""Database triggers that announce a change under a topic, so that no way of writing a row can forget to.

PostgreSQL sends the topic by NOTIFY. SQLite appends it to a short table. Neither is seen before the commit.
The triggers are dropped for migrations, since SQLite rebuilds a table to alter it, and loses them with the old one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.db import connection, models, transaction

from stardust_mcp.core.queries import lock_until_commit

CHANNEL = TABLE = "stardust_wakeup"
KEPT_ROWS = 10_000  # a process that falls further behind wakes all of its waiters

_PREFIX = "wakeup_"
_INSTALL_LOCK = 0x5D_57_41_4B
_EXISTING = {
    "sqlite": "SELECT name FROM sqlite_master WHERE type = 'trigger'",
    "postgresql": "SELECT tgname FROM pg_trigger WHERE pg_table_is_visible(tgrelid)",
}
_watches: list["Watch"] = []


@dataclass(frozen=True)
class Watch:
    """Declare it beside its model. Give it another `name` whenever the rest changes, so that it is installed anew."""

    name: str
    model: type[models.Model]
    keys: Sequence[str] = ()  # the columns whose values make up the topic
    on_insert: bool = False
    on_change_of: Sequence[str] = ()  # these columns, or when the row is deleted

    def __post_init__(self) -> None:
        _watches.append(self)

    def topic(self, *values: object) -> str:
        return ":".join([self.name, *map(str, values)])

    def triggers(self) -> dict[str, list[str]]:
        """By name, the statements that create each."""
        events = ["INSERT"] * self.on_insert + ["UPDATE", "DELETE"] * bool(self.on_change_of)
        return {(name := f"{_PREFIX}{self.name}_{event.lower()}"): self._create(name, event) for event in events}

    def _create(self, name: str, event: str) -> list[str]:
        row = "OLD" if event == "DELETE" else "NEW"
        topic = " || ':' || ".join([f"'{self.name}'", *(f'{row}."{key}"' for key in self.keys)])
        changed = " OR ".join(f'OLD."{column}" <> NEW."{column}"' for column in self.on_change_of)
        when = f"WHEN ({changed})" if event == "UPDATE" else ""
        trigger = f'CREATE TRIGGER {name} AFTER {event} ON "{self.model._meta.db_table}" FOR EACH ROW {when}'
        if connection.vendor == "postgresql":
            return [
                f"CREATE OR REPLACE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS "
                f"$$ BEGIN PERFORM pg_notify('{CHANNEL}', {topic}); RETURN NULL; END $$",
                f"{trigger} EXECUTE FUNCTION {name}()",
            ]
        return [
            f"CREATE TABLE IF NOT EXISTS {TABLE} (id INTEGER PRIMARY KEY, topic TEXT)",
            f"{trigger} BEGIN INSERT INTO {TABLE} (topic) VALUES ({topic}); "
            f"DELETE FROM {TABLE} WHERE id <= last_insert_rowid() - {KEPT_ROWS}; END",
        ]


def install(**_: Any) -> None:
    """Creates those that are missing. It writes nothing if none is."""
    if _missing():
        with transaction.atomic(), connection.cursor() as cursor:
            lock_until_commit(_INSTALL_LOCK)
            for statement in _missing():
                cursor.execute(statement)


def drop() -> None:
    with connection.cursor() as cursor:
        for name in _existing():
            is_function = connection.vendor == "postgresql"
            cursor.execute(f"DROP FUNCTION IF EXISTS {name} CASCADE" if is_function else f"DROP TRIGGER {name}")


def drop_for_migrations(plan: Sequence[object] = (), **_: Any) -> None:
    if plan:
        drop()


def _missing() -> list[str]:
    existing, tables = _existing(), connection.introspection.table_names()
    wanted = [watch.triggers() for watch in _watches if watch.model._meta.db_table in tables]
    return [sql for each in wanted for name, statements in each.items() if name not in existing for sql in statements]


def _existing() -> set[str]:
    with connection.cursor() as cursor:
        cursor.execute(_EXISTING[connection.vendor])
        return {name for (name,) in cursor.fetchall() if name.startswith(_PREFIX)}
