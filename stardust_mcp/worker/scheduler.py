"""The background worker. Rows are its queue: each app's `duties` module says which rows to look for."""

import logging
import threading
import time
from collections.abc import Callable
from datetime import timedelta

from django.db import Error as DatabaseError
from django.db import close_old_connections
from django.utils import timezone
from django.utils.module_loading import autodiscover_modules

from stardust_mcp.core.models import Chore
from stardust_mcp.core.secret_values import current_masker, last_masker
from stardust_mcp.worker.crew import Crew

TICK = 0.1
STALLED_AFTER = timedelta(seconds=30)

Duty = Callable[[Crew], None]
Upkeep = Callable[[], None]

log = logging.getLogger(__name__)
_duties: dict[Duty, float] = {}
_chores: dict[str, tuple[Upkeep, float]] = {}


def duty(every: float) -> Callable[[Duty], Duty]:
    """Every worker calls the function every so many seconds. It must be quick, and hand slow work to the crew."""

    def register(function: Duty) -> Duty:
        _duties[function] = every
        return function

    return register


def chore(every: float) -> Callable[[Upkeep], Upkeep]:
    """One worker of all runs the function, in a thread, every so many seconds."""

    def register(function: Upkeep) -> Upkeep:
        _chores[function.__name__] = (function, every)
        return function

    return register


def is_working() -> bool:
    return Chore.objects.filter(done_at__gt=timezone.now() - STALLED_AFTER).exists()


def run(stop: threading.Event, *, grace: float = 10) -> None:
    """Works until `stop` is set. Running work then has `grace` seconds to end, and as long again once cancelled."""
    autodiscover_modules("duties")
    crew = Crew()
    next_at = dict.fromkeys(_duties, 0.0)
    while not stop.is_set():
        _attempt(Crew.renew_leases, crew)
        for function, every in _duties.items():
            if time.monotonic() >= next_at[function]:
                pause = every if _attempt(function, crew) else max(every, 2)
                next_at[function] = time.monotonic() + pause - TICK / 2
        close_old_connections()
        stop.wait(TICK)
    _drain(crew, grace)
    crew.cancel_all()
    _drain(crew, max(grace, 10))
    crew.close()
    close_old_connections()


def _attempt(function: Duty, crew: Crew) -> bool:
    try:
        function(crew)
    except DatabaseError as error:
        log.error("%s: the database failed: %s", function.__name__, error)
    except Exception:
        log.exception("%s failed", function.__name__)
    else:
        return True
    close_old_connections()
    return False


def _drain(crew: Crew, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not crew.idle and time.monotonic() < deadline:
        _attempt(Crew.renew_leases, crew)
        time.sleep(0.02)


@duty(every=0.5)
def start_chores(crew: Crew) -> None:
    current_masker()  # keeps the log's masker fresh
    if missing := _chores.keys() - set(Chore.objects.values_list("name", flat=True)):
        Chore.objects.bulk_create([Chore(name=name) for name in missing], ignore_conflicts=True)
    crew.take(Chore.objects.filter(name__in=_chores, due_at__lte=timezone.now()), _do_chore, limit=len(_chores))


def _do_chore(row: Chore, _cancelled: threading.Event) -> None:
    function, every = _chores[row.name]
    due_at = timezone.now() + timedelta(seconds=every)
    try:
        function()
    except Exception as error:
        log.exception("%s failed", row.name)
        row.while_held().update(due_at=due_at, error=last_masker().text(repr(error))[:500])
    else:
        row.while_held().update(due_at=due_at, error="", done_at=timezone.now())
