"""Runs an action in a thread of its own, so that the call ends on time whatever the action does."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import Any

from django.conf import settings
from django.db import close_old_connections, connection

from stardust_mcp.access.context import AffectedResources
from stardust_mcp.audit import cancellation
from stardust_mcp.core.waiting import release_connection
from stardust_mcp.dispatch.action import BaseAction, Result, Wait
from stardust_mcp.dispatch.call import BaseCall
from stardust_mcp.protocol.failures import TimedOut

_GRACE = 5  # for an action to report what it has, after a wait of its own has run out
_CANCEL_CHECK = 1  # seconds; a quicker call makes no query for it

# Threads are kept, and with them their database connections. The spare ones are for actions that overran.
_threads = ThreadPoolExecutor(2 * settings.STARDUST_THREADS, thread_name_prefix="action")


def seconds_for(own_wait: float, affected: AffectedResources) -> float:
    seconds: float = settings.STARDUST_ACTION_TIMEOUT
    if not own_wait:
        return seconds
    return max(seconds, own_wait + _GRACE) + max((row.startup_seconds for row in affected.resources), default=0)


def run(
    action: BaseAction[Any],
    call: BaseCall,
    seconds: float,
    held: ExitStack,
    audit_ref: str,
    stop: threading.Event | None = None,
) -> Result | Wait:
    """`held` is released when the action really ends, which may be after the deadline. `stop` cancels the call."""

    if connection.in_atomic_block:  # another thread would not see the caller's transaction
        with held:
            return action.perform(call)

    def work() -> Result | Wait:
        with held:
            try:
                return action.perform(call)
            finally:
                close_old_connections()

    release_connection()
    future = _threads.submit(work)
    end, step = time.monotonic() + seconds, _CANCEL_CHECK if action.cancellable or stop else seconds
    while (left := end - time.monotonic()) > 0:
        if wait([future], min(step, left)).done:
            return future.result()
        if (stop and stop.is_set()) or (action.cancellable and cancellation.is_requested(audit_ref)):
            call.cancelled.set()
        release_connection()
    call.cancelled.set()
    if future.cancel():
        held.close()
    raise TimedOut(
        f"{action.name} did not end within {seconds:g} s (STARDUST_ACTION_TIMEOUT). It may have had effects."
    )
