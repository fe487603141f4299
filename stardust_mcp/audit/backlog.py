"""Records that neither the database nor the spool took, as on a full disk. They wait in this process's memory.

A full disk still takes an empty file, so their number is kept in a file's name. If the process ends before it can store
them, another one finds that file unlocked, and records the loss.
"""

import fcntl
import logging
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from stardust_mcp.audit import spool
from stardust_mcp.audit.models import Entry, Kind, Outcome
from stardust_mcp.audit.record import Record, new_ref
from stardust_mcp.core.actor import SYSTEM

MAX_CHARACTERS = 32 * 1024 * 1024
LOSS = "audit_loss"  # the action of a row that counts lost records

_OVERHEAD = 1000  # of a record, beside its long texts

log = logging.getLogger(__name__)


class Backlog:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._records: dict[str, Record] = {}
        self._characters = self._lost = 0
        self._tally: tuple[int, Path] | None = None  # a locked descriptor, and its file

    def add(self, record: Record) -> None:
        with self._lock:
            self._remove(record.ref)  # its intent
            if self._characters + _size(record) <= MAX_CHARACTERS:
                self._records[record.ref] = record
                self._characters += _size(record)
            elif not record.open_until:  # an intent is counted with its outcome
                self._lost += 1
            self._keep_tally()

    def count_lost(self) -> None:
        with self._lock:
            self._lost += 1
            self._keep_tally()

    def drain(self, store: Callable[[Record], None]) -> None:
        for record in list(self._records.values()):
            store(replace(record))
            with self._lock:
                if self._records.get(record.ref) is record:
                    self._remove(record.ref)
                    self._keep_tally()
        if lost := self._lost:
            store(_loss(new_ref(), lost, "There was no room for them in the database, on the disk or in memory."))
            with self._lock:
                self._lost -= lost
                self._keep_tally()

    def _remove(self, ref: str) -> None:
        if record := self._records.pop(ref, None):
            self._characters -= _size(record)

    def _keep_tally(self) -> None:
        count = len(self._records) + self._lost
        try:
            if count:
                descriptor, path = self._tally = self._tally or _new_tally()
                self._tally = descriptor, path.rename(path.with_stem(f"{path.stem.partition('-')[0]}-{count}"))
            elif self._tally:
                (descriptor, path), self._tally = self._tally, None
                path.unlink(missing_ok=True)
                os.close(descriptor)
        except OSError as error:
            log.error("%d audit records wait in memory, and would be lost uncounted: %s", count, error)


def _new_tally() -> tuple[int, Path]:
    spool.folder().mkdir(exist_ok=True)
    path = spool.folder() / f"{new_ref()}-0.held"
    descriptor = os.open(path, os.O_CREAT | os.O_RDONLY, 0o600)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    return descriptor, path


def _tallies() -> list[tuple[Path, str, int]]:
    parts = ((path, *path.stem.partition("-")[::2]) for path in spool.folder().glob("*.held"))
    return [(path, ref, int(count)) for path, ref, count in parts if count.isdecimal() and int(count)]


def waiting() -> int:
    """In all the processes of this machine."""
    return sum(count for _, _, count in _tallies())


def record_losses(store: Callable[[Record], None]) -> None:
    """Of the processes that have ended."""
    for path, ref, count in _tallies():
        with suppress(FileNotFoundError, BlockingIOError), path.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if path.exists():  # its holder may have let go of it just now
                store(_loss(ref, count, "The disk was full, and the process that held them ended."))
                path.unlink()
    if drafts := spool.abandoned_drafts():
        refs = {path.name.partition("-")[0] for path in drafts}
        if lost := sum(not Entry.objects.filter(ref=ref).exists() for ref in refs):
            store(_loss(f"{min(refs)}-drafts", lost, "They were never written out to the spool."))
        for path in drafts:
            path.unlink(missing_ok=True)


def _size(record: Record) -> int:
    texts = (record.arguments, record.full_arguments, record.output, record.error, record.resources, record.names)
    return _OVERHEAD + sum(map(len, texts))


def _loss(ref: str, count: int, cause: str) -> Record:
    return Record(
        ref=ref,
        kind=Kind.CHANGE.value,
        actor_kind=SYSTEM.kind.value,
        actor_name=SYSTEM.name,
        action=LOSS,
        arguments=f'{{"records": {count}}}',
        outcome=Outcome.FAILED.value,
        error=f"{count} audit records were lost. {cause}",
    )
