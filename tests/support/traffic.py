"""Real traffic for a shop: an app that serves requests side by side, a route to it, and customers who never pause.

version = upload(shop, "one")
route_to(shop)
with Traefik(tmp_path, server) as traefik:
    roll_out(agent)
    with Customers(traefik) as customers:
        ...
assert customers.failures == []
"""

import http.client
import json
import threading
from collections import Counter

from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.inventory.apply import apply
from stardust_mcp.releases import versions
from tests.releases.archive_files import tar
from tests.support.programs import eventually
from tests.support.traefik import Answer

# It has no graceful shutdown, so a stop cuts off whatever is in flight.
SERVER = """\
import json, os, time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

edition = Path("edition").read_text()

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path.startswith("/slow/"):
            time.sleep(float(self.path.removeprefix("/slow/")))
        works = not Path("sick" if self.path == "/health" else "broken").exists()
        if self.path != "/health" and Path("needs").exists():
            works = Path(Path("needs").read_text()).exists()
        body = json.dumps({"edition": edition, "pid": os.getpid(), "environment": dict(os.environ)}).encode()
        self.send_response(200 if works else 500)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass

ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""


def archive(edition, **files):
    """The file `sick` fails the health check, and `broken` all else. So does `needs`, unless the path in it exists."""
    return tar(("server.py", SERVER), ("edition", edition), *files.items())


def upload(shop, edition, **files):
    return versions.upload(SYSTEM, shop.deploy, archive(edition, **files))


def route_to(shop):
    cluster = {"name": "checkout", "project": shop.app.project.name, "service": shop.deploy.service}
    apply(SYSTEM, {"clusters": [cluster], "routes": [{"name": "checkout", "cluster": "checkout"}]})


class Customers:
    """One calls without pause. The requests of three more take `slow_seconds` each, so some are always in flight."""

    def __init__(self, traefik, slow_seconds=1.5):
        self.traefik, self.answers, self._leave = traefik, [], threading.Event()
        paths = ["/", *(f"/slow/{slow_seconds * share}" for share in (1, 0.9, 0.8))]
        self._threads = [threading.Thread(target=self._call, args=[path]) for path in paths]

    @property
    def failures(self):
        return [(path, answer.status) for path, answer in self.answers if answer.status != 200]

    @property
    def editions(self):
        """How many requests each edition answered."""
        return Counter(json.loads(answer.text)["edition"] for _, answer in self.answers if answer.status == 200)

    def _call(self, path):
        while not self._leave.is_set():
            try:
                answer = self.traefik.ask(path)
            except (OSError, http.client.HTTPException):
                answer = Answer(None)
            self.answers.append((path, answer))

    def __enter__(self):
        self.traefik.wait_for(200)
        for thread in self._threads:
            thread.start()
        eventually(lambda: self.answers)
        return self

    def __exit__(self, *_):
        self._leave.set()
        for thread in self._threads:
            thread.join()
        slow = sum(path != "/" for path, _ in self.answers)
        print(f"{len(self.failures)} of {len(self.answers)} requests failed. {slow} were slow ones.")
