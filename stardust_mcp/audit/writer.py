"""Writes records. Every call passes here, so the statement is prepared by hand: the ORM takes six times as long."""

import logging
import threading
import time
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from django.db import Error as DatabaseError
from django.db import close_old_connections, connection

from stardust_mcp.audit import backlog, spool
from stardust_mcp.audit.models import Entry
from stardust_mcp.audit.record import FIELDS, Record, signature_of, values_of
from stardust_mcp.core.statements import Statement

_COLUMNS = [f'"{name}"' for name in (*FIELDS, "signature")]
# A second write completes a row that is still open. Any other repeat changes nothing.
_UPSERT = Statement(f"""
    INSERT INTO audit_entry ({", ".join(_COLUMNS)}) VALUES ({", ".join(["%s"] * len(_COLUMNS))})
    ON CONFLICT (ref) DO UPDATE SET {", ".join(f"{column} = excluded.{column}" for column in _COLUMNS[1:])}
    WHERE audit_entry.open_until IS NOT NULL AND audit_entry.sequence IS NULL
""")

log = logging.getLogger(__name__)
in_memory = backlog.Backlog()


def store(record: Record) -> None:
    """Writes to the database, or raises its error."""
    database = connection.ops
    values = [
        database.adapt_datetimefield_value(value) if isinstance(value, datetime) else value
        for value in values_of(record)
    ]
    written = _UPSERT.run([*values, signature_of(record)]).changed
    if not written and not record.open_until and Entry.objects.filter(ref=record.ref).exclude(open_until=None).exists():
        # The row was sealed as unknown before its outcome came, so the outcome gets a row of its own.
        record.ref += "-late"
        store(record)


def write(record: Record) -> None:
    """Never fails the caller: what the database refuses goes to the spool, or else waits in memory."""
    try:
        store(record)
    except DatabaseError as error:
        log.error("The database refused an audit record, which goes to the spool: %s", error)
        try:
            spool.add(record)
        except OSError as refusal:
            log.error("The spool refused it too, so it waits in memory: %s", refusal)
            in_memory.add(replace(record))


def replay_spool() -> None:
    for record in spool.drain():
        store(record)
    in_memory.drain(store)
    backlog.record_losses(store)


def start_replaying(every: float = 3) -> None:
    """The spool is on the disk of the web process, where no background worker need be. So that process empties it."""

    def keep_replaying() -> None:
        with suppress(DatabaseError):
            connection.ensure_connection()  # opens the pool, by which a key rotation sees even an idle server
        while True:
            try:
                replay_spool()
            except (DatabaseError, OSError) as error:
                log.warning("The audit spool cannot be replayed yet: %s", error)
            close_old_connections()
            time.sleep(every)

    with suppress(OSError):
        spool.folder().mkdir(exist_ok=True)  # while there is room for a folder
    threading.Thread(target=keep_replaying, name="audit-spool", daemon=True).start()
