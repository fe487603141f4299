"""Claims rows of work and runs each in a thread, under a lease."""

import logging
import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, TypeVar

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import IntegrityError, close_old_connections
from django.db.models import Q, QuerySet
from django.utils import timezone

from stardust_mcp.core.models import Leased
from stardust_mcp.core.outages import retrying

MAX_THREADS = 512  # a ceiling only: each kind of work has its own limit

L = TypeVar("L", bound=Leased)
log = logging.getLogger(__name__)


@dataclass
class _Task:
    model: type[Leased]
    pk: Any
    holder: str
    work: Callable[..., None]
    cancelled: threading.Event = field(default_factory=threading.Event)
    renewed_at: float = field(default_factory=time.monotonic)


class LeasedTaskPool:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="pool")
        self._tasks: dict[str, _Task] = {}
        self._connected_since = time.monotonic()

    def note_outage(self) -> None:
        self._connected_since = time.monotonic()

    def take(self, due: QuerySet[L], work: Callable[[L, threading.Event], None], *, limit: int, **changes: Any) -> None:
        """Starts `work(row, cancelled)` for the due rows that nobody holds, up to `limit` at once in this process.

        The claim is one conditional UPDATE that also applies `changes`, so `due` must filter on its own table alone;
        a claim that breaks a unique constraint is passed over. A row left half done by a dead worker is one that
        says "running" and that nobody holds: take those too. `cancelled` is set on shutdown or when the lease is lost.
        """
        room = limit - sum(task.work is work for task in self._running())
        if room <= 0:
            return
        free = due.filter(self._unheld())
        for pk in list(free.values_list("pk", flat=True)[:room]):
            task = _Task(due.model, pk, secrets.token_hex(16), work)
            try:
                if free.filter(pk=pk).update(lease_holder=task.holder, lease_until=_lease_end(), **changes):
                    self._start(task)
            except IntegrityError:
                continue
            except DatabaseError:
                self._start(task)  # the claim may have been committed all the same; the thread finds out
                raise

    def _unheld(self) -> Q:
        """Nobody can renew a lease during an outage. So after one, and after a start, the holders get time to do so."""
        if time.monotonic() - self._connected_since < settings.STARDUST_LEASE_SECONDS / 2:
            return Q(lease_until=None)
        return Q(lease_until=None) | Q(lease_until__lt=timezone.now())

    def renew_leases(self) -> None:
        """Extends the leases that are a quarter used, lapsed ones too, and cancels the work whose lease was taken."""
        now = time.monotonic()
        aging: dict[type[Leased], list[_Task]] = defaultdict(list)
        for task in self._running():
            if now - task.renewed_at > settings.STARDUST_LEASE_SECONDS / 4:
                aging[task.model].append(task)
        for model, tasks in aging.items():
            ours = model._default_manager.filter(
                pk__in=[task.pk for task in tasks], lease_holder__in=[task.holder for task in tasks]
            )
            ours.update(lease_until=_lease_end())
            held = set(ours.values_list("lease_holder", flat=True))
            for task in tasks:
                task.renewed_at = now
                if task.holder not in held:
                    task.cancelled.set()

    @property
    def idle(self) -> bool:
        return not self._tasks

    def cancel_all(self) -> None:
        for task in self._running():
            task.cancelled.set()

    def close(self) -> None:
        self._threads.shutdown(wait=False)

    def _running(self) -> list[_Task]:
        return list(self._tasks.values())

    def _start(self, task: _Task) -> None:
        self._tasks[task.holder] = task
        self._threads.submit(self._run, task)

    def _run(self, task: _Task) -> None:
        held = task.model._default_manager.filter(pk=task.pk, lease_holder=task.holder)
        try:
            if row := retrying(held.first):
                task.work(row, task.cancelled)
                retrying(held.update, lease_holder="", lease_until=None)
        except Exception:
            # The lease is left to run out, which spaces the retries of work that keeps failing.
            log.exception("%s failed on row %s", task.work.__name__, task.pk)
        finally:
            del self._tasks[task.holder]
            close_old_connections()


def _lease_end() -> datetime:
    return timezone.now() + timedelta(seconds=settings.STARDUST_LEASE_SECONDS)
