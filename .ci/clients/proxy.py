"""A loopback proxy that adds a token, which the conformance suite has no way to send."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


def _pour(read, sink):
    with suppress(OSError):
        while chunk := read(65536):
            sink.sendall(chunk)
        sink.shutdown(socket.SHUT_WR)


@contextmanager
def adding_token(port, secret):
    """Yields the proxy's port. It parses nothing, so malformed headers reach the server as they were sent."""

    class Relay(socketserver.StreamRequestHandler):
        def handle(self):
            # One request a connection, since only its first line is found.
            start = self.rfile.readline() + f"Authorization: Bearer {secret}\r\nConnection: close\r\n".encode()
            with socket.create_connection(("127.0.0.1", port)) as server:
                server.sendall(start)
                replies = threading.Thread(target=_pour, args=(server.recv, self.connection))
                replies.start()
                _pour(self.rfile.read1, server)
                replies.join()

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=(0.01,)).start()
        try:
            yield proxy.server_address[1]
        finally:
            proxy.shutdown()
