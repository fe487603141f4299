"""Numbers that the processes of one machine count, each in a file of its own that it has mapped into memory.

The files are prometheus_client's. Its multiprocess mode is not used: that needs a variable which every child would
inherit, keeps files for each process that ever ran, and lets a full disk kill a process with SIGBUS. Here a process
locks the first free file, and goes on with the counters of whichever had it before.
"""

import fcntl
import logging
import os
import struct
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from django.conf import settings

_GAUGE = "gauge "  # the start of the keys whose values end with their process
_ENTRY_BYTES = 32  # at most, beside the key
_FIRST_BYTES = 64 * 1024

log = logging.getLogger(__name__)


class _OwnFile:
    def __init__(self) -> None:
        _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        with ExitStack() as held:
            fcntl.flock(held.enter_context((_folder() / "in-use").open("a")), fcntl.LOCK_SH)
            for number in count():
                self._file = (_folder() / f"{number}.db").open("ab", buffering=0)
                with suppress(BlockingIOError):
                    fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                self._file.close()
            held.enter_context(self._file)
            self._values = _read(Path(self._file.name))
            if not self._values:  # it may be damaged
                self._file.truncate(0)
            self._used = sum(map(_size_of, self._values))
            self._map()
            for key in filter(_is_gauge, self._values):
                self.add(key, -self._values[key])
            self.close = held.pop_all().close

    def add(self, key: str, amount: float) -> None:
        if key not in self._values:
            if self._used + _size_of(key) > self._room:
                self._map()
            self._used += _size_of(key)
        self._values[key] = value = self._values.get(key, 0) + amount
        self._mapped.write_value(key, value, 0)  # type: ignore[no-untyped-call]

    def _map(self) -> None:
        """Writes the room out first. A full disk then raises an error here, and not SIGBUS at a later count."""
        from prometheus_client.mmap_dict import MmapedDict  # slow to import, and most commands count nothing

        wanted = max(_FIRST_BYTES, 2 * self._used)
        while (room := os.fstat(self._file.fileno()).st_size) < wanted:
            self._file.write(bytes(wanted - room))
        self._mapped, self._room = MmapedDict(self._file.name), room  # type: ignore[no-untyped-call]


_lock = threading.RLock()  # the garbage collector can end a parked wait in the middle of a count
_own: _OwnFile | None = None
_has_warned = False


def add(key: str, amount: float = 1) -> bool:
    """Whether it was counted. Nothing is while metrics are off, and a fault in counting fails no caller."""
    global _own, _has_warned
    if not settings.STARDUST_METRICS_TOKEN:
        return False
    with _lock:
        try:
            _own = _own or _OwnFile()
            _own.add(key, amount)
        except OSError as error:
            if not _has_warned:
                log.error("Metrics are not counted until %s can be written: %s", _folder(), error)
            _has_warned = True
            return False
    return True


@contextmanager
def in_progress(key: str) -> Iterator[None]:
    """Counts one for the time of the block, or until the process dies."""
    counted = add(_GAUGE + key)
    try:
        yield
    finally:
        if counted:
            add(_GAUGE + key, -1)


def totals() -> defaultdict[str, float]:
    """Over all the processes of this home."""
    summed = defaultdict[str, float](float)
    for path in _folder().glob("*.db"):
        with suppress(FileNotFoundError):
            is_alive = _is_locked(path)
            for key, value in _read(path).items():
                if is_alive or not _is_gauge(key):
                    summed[key.removeprefix(_GAUGE)] += value
    return summed


def reset() -> None:
    """Unless a process still counts: Prometheus would take what is left of a sum for new calls."""
    with suppress(OSError), (_folder() / "in-use").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        for path in _folder().glob("*.db"):
            path.unlink()


def unwritable_paths() -> list[Path]:
    paths = [_folder().parent, _folder(), *_folder().glob("*")]
    return [path for path in paths if path.exists() and not os.access(path, os.W_OK)]


def _read(path: Path) -> dict[str, float]:
    from prometheus_client.mmap_dict import MmapedDict

    try:
        entries = MmapedDict.read_all_values_from_file(path)  # type: ignore[no-untyped-call]
        return {key: value for key, value, *_ in entries}
    except (RuntimeError, ValueError, struct.error) as error:
        log.warning("%s is damaged, as after a loss of power, and is passed over: %s", path, error)
        return {}


def _is_locked(path: Path) -> bool:
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _is_gauge(key: str) -> bool:
    return key.startswith(_GAUGE)


def _size_of(key: str) -> int:
    return len(key.encode()) + _ENTRY_BYTES


def _folder() -> Path:
    return Path(settings.STARDUST_RUNTIME_DIR) / "metrics"


def _leave_parents_file() -> None:
    global _lock, _own
    if _own:
        _own.close()
    _lock, _own = threading.RLock(), None


os.register_at_fork(after_in_child=_leave_parents_file)
