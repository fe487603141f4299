"""The background worker. Rows are its queue: each app's `tasks` module says which rows to look for.

An extra app names that module `worker_tasks`, or `duties` as in 0.1.
"""

import logging
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from importlib import import_module

from django.db import Error as DatabaseError
from django.db import close_old_connections
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.module_loading import autodiscover_modules

from stardust_mcp.core.discovery import app_modules
from stardust_mcp.core.models import Chore
from stardust_mcp.core.outages import is_outage, retrying, stop_waiting
from stardust_mcp.core.prepared import exists, prepared
from stardust_mcp.core.secret_values import current_masker, last_masker
from stardust_mcp.worker.pool import LeasedTaskPool

TICK = 0.1
STALLED_AFTER = timedelta(seconds=30)

Task = Callable[[LeasedTaskPool], None]
Periodic = Callable[[], None]

log = logging.getLogger(__name__)
_tasks: dict[Task, float] = {}
_periodic: dict[str, tuple[Periodic, float]] = {}


def task(every: float) -> Callable[[Task], Task]:
    """Every worker calls the function every so many seconds. It must be quick, and hand slow work to the pool."""

    def register(function: Task) -> Task:
        _tasks[function] = every
        return function

    return register


def periodic(every: float) -> Callable[[Periodic], Periodic]:
    """One worker of all runs the function, in a thread, every so many seconds."""

    def register(function: Periodic) -> Periodic:
        _periodic[function.__name__] = (function, every)
        return function

    return register


def is_working() -> bool:
    return Chore.objects.filter(done_at__gt=timezone.now() - STALLED_AFTER).exists()


def run(stop: threading.Event, *, grace: float = 10) -> None:
    """Works until `stop` is set. Running work then has `grace` seconds to end, and as long again once cancelled."""
    for name, _ in app_modules("tasks"):
        if name.startswith("stardust_mcp."):  # another app's module of that name may be Celery's
            import_module(name)
    autodiscover_modules("worker_tasks", "duties")
    stop_waiting.clear()
    pool = LeasedTaskPool()
    next_at = dict.fromkeys(_tasks, 0.0)
    while not stop.is_set():
        _attempt(LeasedTaskPool.renew_leases, pool)
        for function, every in _tasks.items():
            if time.monotonic() >= next_at[function] and not stop.is_set():
                pause = every if _attempt(function, pool) else max(every, 2)
                next_at[function] = time.monotonic() + pause - TICK / 2
        close_old_connections()
        stop.wait(TICK)
    _drain(pool, grace)
    pool.cancel_all()
    _drain(pool, max(grace, 10))
    stop_waiting.set()
    pool.close()
    close_old_connections()


def _attempt(function: Task, pool: LeasedTaskPool) -> bool:
    try:
        function(pool)
    except DatabaseError as error:
        log.error("%s: the database failed: %s", function.__name__, error)
        if is_outage(error):
            pool.note_outage()
    except Exception:
        log.exception("%s failed", function.__name__)
    else:
        return True
    close_old_connections()
    return False


def _drain(pool: LeasedTaskPool, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not pool.idle and time.monotonic() < deadline:
        _attempt(LeasedTaskPool.renew_leases, pool)
        time.sleep(0.02)


@task(every=0.5)
def start_periodic(pool: LeasedTaskPool) -> None:
    current_masker()  # keeps the log's masker fresh
    if missing := _periodic.keys() - set(_chore_names()):
        Chore.objects.bulk_create([Chore(name=name) for name in missing], ignore_conflicts=True)
    if exists(Chore, due_at__lte=timezone.now()):
        due = Chore.objects.filter(name__in=_periodic, due_at__lte=timezone.now())
        pool.take(due, _run_periodic, limit=len(_periodic))


@prepared
def _chore_names() -> QuerySet[Chore, str]:
    return Chore.objects.values_list("name", flat=True)


def _run_periodic(row: Chore, _cancelled: threading.Event) -> None:
    function, every = _periodic[row.name]
    due_at = timezone.now() + timedelta(seconds=every)
    try:
        function()
    except Exception as error:
        log.exception("%s failed", row.name)
        retrying(row.while_held().update, due_at=due_at, error=last_masker().text(repr(error))[:500])
    else:
        retrying(row.while_held().update, due_at=due_at, error="", done_at=timezone.now())
