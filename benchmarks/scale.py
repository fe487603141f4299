"""Calls and admin pages with 10,000 nodes, 10,000 tokens and 1,000,000 audit rows, against a tenth of each."""

import json
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks.client import Client
from benchmarks.figures import Figure, median_ms, progress
from tests.support.machine import Machine
from tests.support.server import ROOT, environment

PAGES = ("", "audit/entry/", "audit/entry/?outcome=denied", "access/token/", "fleet/node/", "fleet/node/fleet/")


class Filled:
    def __init__(self, port: int, secrets: list[str], session: str, lists: dict[str, dict[str, str]]) -> None:
        self.port, self.session, self.lists = port, session, lists
        self.busiest, self.agent = (Client(port, secret) for secret in secrets)

    def open_page(self, path: str) -> None:
        url = f"http://127.0.0.1:{self.port}/admin/{path}"
        with urllib.request.urlopen(
            urllib.request.Request(url, headers={"Cookie": f"sessionid={self.session}"})
        ) as page:
            assert page.url == url and b"</html>" in page.read()


def run() -> Iterator[Figure]:
    with _filled(1_000) as small, _filled(10_000) as large:

        def compare(what: str, work: Callable[[Filled], object], at_most: float | None) -> Figure:
            ms = median_ms({"small": partial(work, small), "large": partial(work, large)}, rounds=41)
            basis = f"{ms['large']:.1f} and {ms['small']:.1f} ms"
            return Figure(what, ms["large"] / ms["small"], "times", basis, at_most=at_most)

        yield compare("get_audit_log", lambda at: at.agent.invoke("get_audit_log"), 1.5)
        yield compare(
            "get_audit_log, a token with a tenth of all rows", lambda at: at.busiest.invoke("get_audit_log"), None
        )
        yield compare(
            "get_resource", lambda at: at.agent.call("get_resource", resource_type="node", resource_id=777), 1.5
        )
        yield compare("search_resources", lambda at: at.agent.call("search_resources", keyword="node-77"), 10)
        for name, params in large.lists.items():
            if name != "get_audit_log":
                yield compare(name, lambda at, name=name, params=params: at.agent.invoke(name, **params), 10)
        for path, ms in median_ms({path: partial(large.open_page, path) for path in PAGES}, rounds=5).items():
            yield Figure(f"/admin/{path}", ms, "ms", at_most=1000)


@contextmanager
def _filled(size: int) -> Iterator[Filled]:
    progress(f"storing {size:,} nodes and tokens, and {100 * size:,} audit rows")
    with tempfile.TemporaryDirectory() as folder:
        machine = Machine(Path(folder), DOCKER_HOST=f"unix://{folder}/docker.sock")
        argv = [sys.executable, "-m", "benchmarks.seed", str(size)]
        seeded = subprocess.run(
            argv, env=environment(**machine.variables), cwd=ROOT, check=True, stdout=subprocess.PIPE
        )
        server = machine.serve("--no-worker")
        try:
            yield Filled(server.port, **json.loads(seeded.stdout))
        finally:
            server.stop()
