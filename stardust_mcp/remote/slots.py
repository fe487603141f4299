"""A counting semaphore across threads and processes, which a crash cannot leave taken."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from stardust_mcp.protocol.failures import Busy

Release = Callable[[], None]

if sys.platform == "win32":
    _locks: dict[Path, threading.Lock] = {}

    def _take(path: Path) -> Release | None:
        lock = _locks.setdefault(path, threading.Lock())
        return lock.release if lock.acquire(blocking=False) else None

else:
    import fcntl

    def _take(path: Path) -> Release | None:
        descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return None

        def release() -> None:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # a child between fork and exec still shares the descriptor
            os.close(descriptor)

        return release


@dataclass(frozen=True)
class Slots:
    directory: Path
    name: str
    count: int

    @contextmanager
    def hold(self, timeout: float = 0) -> Iterator[int]:
        """Take the lowest free slot for the block, or raise Busy after `timeout` seconds. It yields its number."""
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        deadline = time.monotonic() + timeout
        while not (taken := self._first_free()):
            if time.monotonic() >= deadline:
                raise Busy(f"All {self.count} slots for {self.name} are in use. Try again shortly.")
            time.sleep(0.02)
        number, release = taken
        try:
            yield number
        finally:
            release()

    def _first_free(self) -> tuple[int, Release] | None:
        for number in range(self.count):
            if release := _take(self.directory / f"{self.name}.{number}"):
                return number, release
        return None
