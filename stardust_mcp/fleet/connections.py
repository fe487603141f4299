"""The ssh connections that the processes of one home share."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.conf import settings

from stardust_mcp.fleet import ssh_key
from stardust_mcp.remote.connector import Connector, Options


@contextmanager
def shared_connections() -> Iterator[None]:
    """For the life of `serve` or `worker`. Only the last one out disconnects: another's commands may be running."""
    with (_options().folder() / "in-use").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        try:
            yield
        finally:
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                disconnect()


def disconnect() -> None:
    """Ends the connections, and removes the readable copy of the platform's key."""
    Connector(_options()).close_masters()
    ssh_key.remove_copies()


def _options() -> Options:
    return Options(runtime_dir=settings.STARDUST_RUNTIME_DIR)
