"""Writes records. Every call passes here, so the statement is prepared by hand: the ORM takes six times as long."""

import logging
import threading
import time
from datetime import datetime

from django.db import Error as DatabaseError
from django.db import close_old_connections, connection

from stardust_mcp.audit import spool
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
    """Never fails the caller: what the database refuses goes to the spool, to be replayed."""
    try:
        store(record)
    except DatabaseError as error:
        log.error("The database refused an audit record, which goes to the spool: %s", error)
        try:
            spool.add(record)
        except OSError:
            log.exception("The spool refused it too: %r", record)


def replay_spool() -> None:
    for record in spool.drain():
        store(record)


def start_replaying(every: float = 3) -> None:
    """The spool is on the disk of the web process, where no background worker need be. So that process empties it."""

    def keep_replaying() -> None:
        while True:
            try:
                replay_spool()
            except (DatabaseError, OSError) as error:
                log.warning("The audit spool cannot be replayed yet: %s", error)
            close_old_connections()
            time.sleep(every)

    threading.Thread(target=keep_replaying, name="audit-spool", daemon=True).start()
