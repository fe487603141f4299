import socket
from contextlib import ExitStack

import pytest

from tests.support.server import Server

CLOSING = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"


def reply_on(connection):
    connection.sendall(CLOSING)
    return b"".join(iter(lambda: connection.recv(4096), b""))


@pytest.mark.slow
@pytest.mark.parametrize("sent", [CLOSING, b""], ids=["never hangs up", "never speaks"])
def test_clients_that_leave_their_sockets_open_hold_nobody_up(db, sent):
    """Served in turn, they would take minutes, far past the socket's time-out."""
    with Server("--no-worker", "--workers", "1", STARDUST_THREADS=4) as server, ExitStack() as sockets:

        def connect():
            return sockets.enter_context(socket.create_connection(("127.0.0.1", server.port), timeout=30))

        idle = [connect() for _ in range(100)]
        for connection in idle:
            connection.sendall(sent)
        for connection in idle if sent else ():
            assert connection.recv(4096).startswith(b"HTTP/1.1 200")

        assert reply_on(connect()).startswith(b"HTTP/1.1 200")
        assert sent or reply_on(idle[0]).startswith(b"HTTP/1.1 200")
