"""Keeping a command from running twice at once, on any of the machines that share the database."""

import fcntl
import os
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.db import Error as DatabaseError

from stardust_mcp.protocol.failures import Busy


@contextmanager
def single_run(command: str) -> Iterator[None]:
    """Raises Busy at once. The lock ends with its process, however that ends."""
    busy = Busy(f"Another `{command}` is running. Nothing was changed; try again when it has ended.")
    if connection.vendor != "postgresql":
        with open_lock(settings.STARDUST_HOME / f"{command.replace(' ', '-')}.lock") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise busy from None
            yield
        return
    number = zlib.crc32(command.encode())
    # On a connection of its own, since the usual one goes back to the pool during long waits.
    with closing(connections.create_connection(DEFAULT_DB_ALIAS)) as own, own.cursor() as cursor:
        cursor.execute("SELECT pg_try_advisory_lock(%s)", [number])
        if not cursor.fetchone()[0]:
            raise busy
        try:
            yield
        finally:
            with suppress(DatabaseError):  # a lost connection has released it
                cursor.execute("SELECT pg_advisory_unlock(%s)", [number])


def open_lock(path: Path) -> BinaryIO:
    """Only to read, so that one which a command under sudo has left serves too."""
    return open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_CREAT, 0o644))
