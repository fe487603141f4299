"""One thread and one database connection for each process, however many wait.

Whenever topics may have been missed, as after a restart of the database, it wakes every waiter.
While it cannot listen to a database that answers, it does so again and again.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from django.db import Error as DatabaseError
from django.db import connection

from stardust_mcp.core.outages import PAUSE
from stardust_mcp.core.statements import Statement
from stardust_mcp.core.wakeups.subscriptions import subscriptions
from stardust_mcp.core.wakeups.triggers import CHANNEL, TABLE

_POLL_SECONDS = 0.025
_HEARTBEAT_SECONDS = 5
_PROBE_SECONDS = 1
# A server that vanishes closes no connection. With these, the heartbeat notices.
_TIMEOUTS = {"connect_timeout": 5, "tcp_user_timeout": 10_000}
_PING = Statement("SELECT 1")
_PROBE = Statement(f"NOTIFY {CHANNEL}")
_LAST_ID = Statement(f"SELECT coalesce(max(id), 0) FROM {TABLE}")
_TOPICS_AFTER = Statement(f"SELECT id, topic FROM {TABLE} WHERE id > %s ORDER BY id")

log = logging.getLogger(__name__)


def start() -> None:
    threading.Thread(target=_run, name="wakeups", daemon=True).start()


def _run() -> None:
    listen, is_logged = _listen if connection.vendor == "postgresql" else _poll, False
    while True:
        subscriptions.in_use.wait()
        try:
            for topics in listen():
                is_logged = False
                if topics is None:
                    subscriptions.wake_all()
                else:
                    subscriptions.wake(topics)
        except Exception as error:  # nothing else would wake anyone
            if not is_logged:
                log.warning("Waiting callers are woken late until this ends: %s", error)
            is_logged = True
            with suppress(DatabaseError):
                _PING.run([])
                subscriptions.wake_all()
        connection.close()
        time.sleep(PAUSE)


def _listen() -> Iterator[list[str] | None]:
    """Yields None where topics may have been missed."""
    import psycopg  # SQLite's users need not load it

    params: dict[str, Any] = _TIMEOUTS | connection.get_connection_params()
    with psycopg.connect(**params, autocommit=True) as listening:
        listening.execute(f"LISTEN {CHANNEL}")
        _PROBE.run([])
        connection.close()
        if not list(listening.notifies(timeout=_PROBE_SECONDS, stop_after=1)):
            raise ConnectionError("LISTEN hears nothing. A pooler such as PgBouncer must be in session mode.")
        yield None
        while True:
            for notification in listening.notifies(timeout=_HEARTBEAT_SECONDS):
                yield [notification.payload]
            listening.execute("SELECT 1")


def _poll() -> Iterator[list[str] | None]:
    ((last_id,),) = _LAST_ID.run([]).rows
    yield None
    while subscriptions.in_use.wait():
        if rows := _TOPICS_AFTER.run([last_id]).rows:
            yield list({topic for _, topic in rows}) if rows[0][0] == last_id + 1 else None
            last_id = rows[-1][0]
        time.sleep(_POLL_SECONDS)
