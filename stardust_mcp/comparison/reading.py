"""Reading the same thing from many nodes, in bounded memory."""

import threading
from dataclasses import replace

from stardust_mcp.protocol.failures import Failed
from stardust_mcp.remote import listings, snapshots
from stardust_mcp.remote.connector import Connector
from stardust_mcp.remote.gates import require_absolute
from stardust_mcp.remote.shell import Script
from stardust_mcp.remote.snapshots import Snapshot
from stardust_mcp.remote.target import Target

MAX_TOTAL_BYTES = 64 << 20


class SnapshotReader:
    """Reads the file `path`, or else the listing `what`. Equal contents are kept once. Threads may share it."""

    def __init__(self, connector: Connector, *, path: str = "", what: str = "", confined: bool) -> None:
        if path:  # bad input is refused once, rather than by each node
            Script(require_absolute("The path", path))
        self._connector, self._path, self._what, self._confined = connector, path, what, confined
        self._contents: dict[str, bytes] = {}
        self._lock = threading.Lock()

    def read(self, target: Target, timeout: float) -> Snapshot:
        if self._path:
            found = snapshots.of_file(self._connector, target, self._path, confined=self._confined, timeout=timeout)
        else:
            found = Snapshot.of(listings.listing(self._connector, target, self._what, timeout=timeout).encode())
        if found.content is None:
            return found
        with self._lock:
            kept = sum(map(len, self._contents.values()))
            if found.digest not in self._contents and kept + found.size > MAX_TOTAL_BYTES:
                raise Failed(f"The different contents exceed {MAX_TOTAL_BYTES >> 20} MiB in all. Compare fewer nodes.")
            return replace(found, content=self._contents.setdefault(found.digest, found.content))
