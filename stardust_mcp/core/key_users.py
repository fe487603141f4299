"""Which secret key the running processes use: each holds a lock in its home, and names its PostgreSQL connections."""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from django.conf import settings
from django.db import connection

from stardust_mcp.core.single_run import open_lock
from stardust_mcp.home import KEY_LABEL_PREFIX


@contextmanager
def announced() -> Iterator[None]:
    """Forked children share the lock, and the last one to end releases it."""
    with ExitStack() as held:
        with suppress(OSError):  # a full disk must not stop a command
            _folder().mkdir(mode=0o700, exist_ok=True)
            fcntl.flock(held.enter_context(open_lock(_own_lock())), fcntl.LOCK_SH)
        yield


def any_with_our_key() -> bool:
    """On this machine."""
    return _is_held(_own_lock())


def places_with_another_key() -> list[str]:
    locks = (path for path in _folder().glob(f"{KEY_LABEL_PREFIX}*") if path != _own_lock())
    places = ["this machine"] if any(map(_is_held, locks)) else []
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(
                """SELECT DISTINCT coalesce(host(client_addr), 'the database''s machine') FROM pg_stat_activity
                WHERE datname = current_database() AND starts_with(application_name, %s) AND application_name <> %s""",
                [KEY_LABEL_PREFIX, settings.STARDUST_KEY_LABEL],
            )
            places += sorted(address for (address,) in cursor.fetchall())
    return places


@contextmanager
def no_rotation() -> Iterator[None]:
    """Waits for a rotation in this home to end, and lets none begin."""
    with rotation_lock() as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        yield


def rotation_lock() -> BinaryIO:
    return open_lock(settings.STARDUST_HOME / "secret_key.lock")


def _folder() -> Path:
    return Path(settings.STARDUST_RUNTIME_DIR)


def _own_lock() -> Path:
    return _folder() / str(settings.STARDUST_KEY_LABEL)


def _is_held(path: Path) -> bool:
    try:
        with path.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
