"""gunicorn's threaded worker, tuned for many short requests on connections that are kept alive.

Left to itself it waits, in its event loop or in a thread, for clients that say nothing or never hang up.
"""

import select
import selectors
import socket
import time
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

from gunicorn.workers.gthread import ThreadWorker

_PAUSE_SECONDS = 0.0002  # for each connection that the worker holds
_MAX_PAUSES = 10
_LINGER_MS = 5
_CLOSING_SECONDS = 2


class WebWorker(ThreadWorker):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._closing: dict[Any, float] = {}  # by connection, when it is closed at the latest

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

    def enqueue_req(self, conn: Any) -> None:
        """A new connection gets a thread once it has sent something."""
        if conn.initialized or conn.data_ready:
            super().enqueue_req(conn)
            return
        conn.set_timeout()
        self.pending_conns.append(conn)
        self.poller.register(conn.sock, selectors.EVENT_READ, partial(self.on_pending_socket_readable, conn))

    def finish_request(self, conn: Any, future: Future[Any]) -> None:
        """Closing with unread input could cut the reply short, so the poller first drains the socket."""
        if future.cancelled() or future.exception() or future.result():
            super().finish_request(conn, future)
            return
        try:
            conn.sock.shutdown(socket.SHUT_WR)
            conn.sock.setblocking(False)
        except OSError:
            self._close(conn)
            return
        self._closing[conn] = time.monotonic() + _CLOSING_SECONDS
        self.poller.register(conn.sock, selectors.EVENT_READ, partial(self._drain, conn))

    def murder_pending(self) -> None:
        now = time.monotonic()
        for conn in [conn for conn, until in self._closing.items() if until <= now]:
            self._close(conn)
        for conn in () if self.alive else self.pending_conns:
            conn.timeout = min(conn.timeout, now + _CLOSING_SECONDS)
        super().murder_pending()

    def _drain(self, conn: Any, _socket: socket.socket) -> None:
        with suppress(OSError):
            if conn.sock.recv(65536):
                return
        self._close(conn)

    def _close(self, conn: Any) -> None:
        if self._closing.pop(conn, None):
            self.poller.unregister(conn.sock)
        self.nr_conns -= 1
        conn.close()
