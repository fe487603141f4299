"""Requests that wait, for a node or for a change. Their number is capped, so that quick calls always find a thread."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import close_old_connections, connection

from stardust_mcp.core.outages import is_outage
from stardust_mcp.protocol.failures import Busy
from stardust_mcp.remote.slots import Slots


@contextmanager
def waiting_slot(caller: str, *, limit: int | None = None) -> Iterator[None]:
    """Holds one of the caller's slots and one of the machine's, or raises Busy at once."""
    caps = [
        (caller, limit or settings.STARDUST_MAX_WAITING_PER_TOKEN, "of yours", "STARDUST_MAX_WAITING_PER_TOKEN"),
        ("all", settings.STARDUST_MAX_WAITING, "in all", "STARDUST_MAX_WAITING"),
    ]
    with ExitStack() as held:
        for name, count, whose, setting in caps:
            try:
                held.enter_context(Slots(settings.STARDUST_RUNTIME_DIR / "waiting", name, count).hold())
            except Busy:
                raise Busy(
                    f"{count} calls {whose} are waiting already ({setting}). Nothing was started; try again shortly."
                ) from None
        yield


def wait_until(done: Callable[[], object], seconds: float, cancelled: threading.Event | None = None) -> bool:
    """Asks `done()` until it is true or the time is up, and returns its last answer.

    An outage of the database is raised only if it lasts until the time is up.
    """
    cancelled = cancelled or threading.Event()
    started = time.monotonic()
    while True:
        outage = None
        try:
            if done():
                return True
        except DatabaseError as error:
            if not is_outage(error):
                raise
            outage = error
        waited = time.monotonic() - started
        if waited >= seconds or cancelled.is_set():
            if outage:
                raise outage
            return False
        release_connection()
        cancelled.wait(min(0.03 + waited / 10, 0.5, seconds - waited))


def release_connection() -> None:
    """Hands a pooled database connection back before a long wait."""
    if not connection.in_atomic_block:
        close_old_connections()
