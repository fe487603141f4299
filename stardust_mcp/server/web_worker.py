"""gunicorn's threaded worker, tuned for many short requests on connections that are kept alive."""

import select
import socket
import time
from typing import Any

from gunicorn.workers.gthread import ThreadWorker

_PAUSE_SECONDS = 0.0002  # for each connection that the worker holds
_MAX_PAUSES = 10
_LINGER_MS = 5


class WebWorker(ThreadWorker):  # type: ignore[misc]
    def accept(self, listener: socket.socket) -> None:
        """Lets a sibling with fewer connections come first.

        Otherwise the first to wake takes a whole burst, and keeps it alive on one core while the others idle.
        """
        time.sleep(_PAUSE_SECONDS * min(self.nr_conns, _MAX_PAUSES))
        super().accept(listener)

    def handle(self, conn: Any) -> Any:
        """Stays with a connection whose next request follows at once, which saves two changes of thread."""
        next_request = select.poll()
        next_request.register(conn.sock, select.POLLIN)
        while True:
            keep_alive = super().handle(conn)
            threads_for_all = self.nr_conns <= self.cfg.threads
            if not (keep_alive is True and self.alive and threads_for_all and next_request.poll(_LINGER_MS)):
                return keep_alive
