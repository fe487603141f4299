"""A small double of the Docker Engine API on a Unix socket, for the real docker client to talk to."""

import json
import re
import shutil
import socketserver
import struct
import tempfile
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

_AFTER = {"start": "running", "stop": "exited", "restart": "running", "pause": "paused", "unpause": "running"}


class DockerEngine:
    """Set DOCKER_HOST to `.host`. `.states` maps a name to its state, and `.logs` to its (stream, line) pairs."""

    def __init__(self):
        self._folder = tempfile.mkdtemp()  # a test's own folder can be too deep for a socket
        self.host = f"unix://{self._folder}/docker.sock"
        self.reset()

    def reset(self):
        self.states = {"web": "running", "db": "exited"}
        self.logs = {}
        self.requests = []
        self.denied = False

    def __enter__(self):
        self._server = socketserver.ThreadingUnixStreamServer(str(Path(self._folder, "docker.sock")), _Handler)
        self._server.daemon_threads = True
        self._server.engine = self
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        shutil.rmtree(self._folder)

    def answer(self, method, path, query):
        if path == "/_ping":
            return 200, b""
        self.requests.append((method, path, query))
        if self.denied:
            return 403, {"message": "authorization denied"}
        if path == "/version":
            return 200, {"Version": "27.0.1", "ApiVersion": "1.45"}
        if path == "/containers/json":
            return 200, [self._row(name) for name, state in self.states.items() if "all" in query or state != "exited"]
        _, _, name, verb = path.split("/")
        if name not in self.states:
            return 404, {"message": f"No such container: {name}"}
        if verb == "json":
            return 200, {"Id": name, "State": {"Status": self.states[name], "Pid": 4242}, "Config": {"Tty": False}}
        if verb == "logs":
            lines = self.logs.get(name, [])
            lines = lines[-int(query["tail"]) :] if query.get("tail", "all") != "all" else lines
            return 200, b"".join(struct.pack(">BxxxI", n, len(line.encode())) + line.encode() for n, line in lines)
        self.states[name] = _AFTER[verb]
        return 204, b""

    def _row(self, name):
        state = self.states[name]
        return {
            "Id": name.encode().hex().ljust(64, "0"),
            "Names": [f"/{name}"],
            "Image": f"{name}:1",
            "State": state,
            "Status": "Exited (0) 2 hours ago" if state == "exited" else "Up 2 hours",
        }


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        path = re.sub(r"^/v[\d.]+", "", url.path)
        status, body = self.server.engine.answer(self.command, path, dict(parse_qsl(url.query)))
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Api-Version", "1.45")
        self.send_header("Content-Type", "text/plain" if isinstance(body, bytes) else "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_HEAD = do_POST = do_GET

    def log_message(self, *_):
        pass
