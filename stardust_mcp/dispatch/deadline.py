"""Runs an action in a thread of its own, so that the call ends on time whatever the action does."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack

from django.conf import settings
from django.db import close_old_connections

from stardust_mcp.access.context import AffectedResources
from stardust_mcp.core.waiting import release_connection
from stardust_mcp.protocol.failures import TimedOut
from stardust_mcp.remote.options import Options
from stardust_mcp.remote.target import Kind
from stardust_mcp.sdk import Action, Call, Node, Result

_GRACE = 5  # for an action to report what it has, after a wait of its own has run out

# Threads are kept, and with them their database connections. The spare ones are for actions that overran.
_threads = ThreadPoolExecutor(2 * settings.STARDUST_THREADS, thread_name_prefix="action")


def seconds_for(own_wait: float, affected: AffectedResources) -> float:
    seconds: float = settings.STARDUST_ACTION_TIMEOUT
    if not own_wait:
        return seconds
    may_start_cold = any(isinstance(row, Node) and row.kind == Kind.WSL for row in affected.resources)
    return max(seconds, own_wait + _GRACE) + (Options.wsl_start_timeout if may_start_cold else 0)


def run(action: Action, call: Call, seconds: float, held: ExitStack) -> Result:
    """`held` is released when the action really ends, which may be after the deadline."""

    def work() -> Result:
        with held:
            try:
                return action.run(call)
            finally:
                close_old_connections()

    release_connection()
    future = _threads.submit(work)
    if wait([future], seconds).done:
        return future.result()
    call.cancelled.set()
    if future.cancel():
        held.close()
    raise TimedOut(
        f"{action.name} did not end within {seconds:g} s (STARDUST_ACTION_TIMEOUT). It may have had effects."
    )
