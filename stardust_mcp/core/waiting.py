"""Waiting in a thread, for a node or for a change. Such requests are capped, so that quick calls always find one."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import close_old_connections, connection

from stardust_mcp.core import counters
from stardust_mcp.core.outages import is_outage
from stardust_mcp.protocol.failures import Busy
from stardust_mcp.remote.slots import Slots


@dataclass(frozen=True)
class Condition:
    """Something in the database that a caller can wait for."""

    is_met: Callable[[], object]
    topics: Sequence[str]  # under which its changes are announced: see core.wakeups
    refresh: Callable[[], object] = lambda: None  # brings the caller's rows up to date after a wait
    expires: datetime | None = None  # from when it is met although nothing was written

    def block(self, seconds: float, cancelled: threading.Event | None = None) -> None:
        """Waits in this thread."""
        wait_until(self.is_met, seconds, cancelled)
        self.refresh()


@contextmanager
def waiting_slot(caller: str, *, limit: int | None = None) -> Iterator[None]:
    """Holds one of the caller's slots and one of the machine's, or raises Busy at once.

    The more a caller holds, the fewer of the machine's are open to it, so a quarter is left for those that hold few.
    """
    folder, total = settings.STARDUST_RUNTIME_DIR / "waiting", settings.STARDUST_MAX_WAITING

    def take(name: str, count: int, whose: str, setting: str) -> int:
        try:
            return held.enter_context(Slots(folder, name, count).hold())
        except Busy:
            raise Busy(
                f"{count} calls {whose} are waiting already ({setting}). Nothing was started; try again shortly."
            ) from None

    with ExitStack() as held:
        per_caller = limit or settings.STARDUST_MAX_WAITING_PER_TOKEN
        own = take(caller, per_caller, "of yours", "STARDUST_MAX_WAITING_PER_TOKEN")
        take("all", total - min(own, total // 4), "in all", "STARDUST_MAX_WAITING")
        held.enter_context(counters.in_progress("waiting thread"))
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
