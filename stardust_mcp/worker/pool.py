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
from django.db import IntegrityError, close_old_connections
from django.db.models import Q, QuerySet
from django.utils import timezone

from stardust_mcp.core.models import Leased

MAX_THREADS = 512  # a ceiling only: each kind of work has its own limit

L = TypeVar("L", bound=Leased)
log = logging.getLogger(__name__)


@dataclass
class _Task:
    row: Leased
    work: Callable[..., None]
    cancelled: threading.Event = field(default_factory=threading.Event)
    renewed_at: float = field(default_factory=time.monotonic)


class LeasedTaskPool:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="pool")
        self._tasks: dict[str, _Task] = {}

    def take(self, due: QuerySet[L], work: Callable[[L, threading.Event], None], *, limit: int, **changes: Any) -> None:
        """Starts `work(row, cancelled)` for the due rows that nobody holds, up to `limit` at once in this process.

        The claim is one conditional UPDATE that also applies `changes`, so `due` must filter on its own table alone;
        a claim that breaks a unique constraint is passed over. A row left half done by a dead worker is one that
        says "running" and that nobody holds: take those too. `cancelled` is set on shutdown or when the lease is lost.
        """
        room = limit - sum(task.work is work for task in self._running())
        if room <= 0:
            return
        free = due.filter(Q(lease_until=None) | Q(lease_until__lt=timezone.now()))
        for pk in list(free.values_list("pk", flat=True)[:room]):
            holder = secrets.token_hex(16)
            try:
                claimed = free.filter(pk=pk).update(lease_holder=holder, lease_until=_lease_end(), **changes)
            except IntegrityError:
                continue
            if claimed and (row := due.model._default_manager.filter(pk=pk, lease_holder=holder).first()):
                self._tasks[holder] = task = _Task(row, work)
                self._threads.submit(self._run, holder, task)

    def renew_leases(self) -> None:
        """Extends the leases that are a quarter used, and cancels the work whose lease is gone."""
        lease = settings.STARDUST_LEASE_SECONDS
        now = time.monotonic()
        aging: dict[type[Leased], list[_Task]] = defaultdict(list)
        for task in self._running():
            if now - task.renewed_at > lease:
                task.cancelled.set()  # another worker may have the row by now
            if now - task.renewed_at > lease / 4:
                aging[type(task.row)].append(task)
        for model, tasks in aging.items():
            ours = model._default_manager.filter(
                pk__in=[task.row.pk for task in tasks], lease_holder__in=[task.row.lease_holder for task in tasks]
            )
            ours.update(lease_until=_lease_end())
            held = set(ours.values_list("lease_holder", flat=True))
            for task in tasks:
                task.renewed_at = now
                if task.row.lease_holder not in held:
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

    def _run(self, holder: str, task: _Task) -> None:
        try:
            task.work(task.row, task.cancelled)
            task.row.while_held().update(lease_holder="", lease_until=None)
        except Exception:
            # The lease is left to run out, which spaces the retries of work that keeps failing.
            log.exception("%s failed on row %s", task.work.__name__, task.row.pk)
        finally:
            del self._tasks[holder]
            close_old_connections()


def _lease_end() -> datetime:
    return timezone.now() + timedelta(seconds=settings.STARDUST_LEASE_SECONDS)
