"""An HTTP server on loopback that tells a test what it was asked."""

import atexit
import socket
import threading
from dataclasses import dataclass
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass(frozen=True)
class Heard:
    path: str
    body: bytes


class Listener:
    """Answers with the text that `answer(heard)` returns, or with an empty reply of the status that it returns."""

    def __init__(self, answer, tls=None, content_type="text/plain"):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                reply = answer(Heard(self.path, self.rfile.read(int(self.headers.get("Content-Length", 0)))))
                self.send_response(reply if isinstance(reply, int) else 200)
                self.send_header("Content-Type", content_type)
                self.end_headers()
                self.wfile.write(reply.encode() if isinstance(reply, str) else b"")

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.port = self._server.server_port
        self.url = f"https://localhost:{self.port}" if tls else f"http://127.0.0.1:{self.port}"
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02]).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


@cache
def closed_port():
    """A port on loopback that refuses connections. We hold it, so that nobody else can listen there."""
    held = socket.socket()
    atexit.register(held.close)
    held.bind(("127.0.0.1", 0))
    return held.getsockname()[1]
