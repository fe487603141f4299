"""A fresh installation with a node, some apps and their deploy sets, and a token for their project."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from benchmarks.client import Client, Load
from tests.support.machine import Machine
from tests.support.server import Server

NODE = "measured-node"
APPS = [f"measured-app-{number}" for number in range(5)]
# By name: the tool, its arguments, and a text that the reply must hold.
READS: dict[str, tuple[str, dict[str, Any], str]] = {
    "get_resource of a node": ("get_resource", {"resource_type": "node", "resource_id": 1}, NODE),
    "get_resource of an app": ("get_resource", {"resource_type": "app", "resource_id": APPS[0]}, APPS[0]),
    "deploy_list": ("invoke_action", {"action_name": "deploy_list"}, APPS[-1]),
    "search_resources": ("search_resources", {"keyword": "measured"}, NODE),
    "recent_changes": ("invoke_action", {"action_name": "recent_changes"}, "records"),
    "config_get": ("invoke_action", {"action_name": "config_get", "params": {"app_id": APPS[0]}}, APPS[0]),
}
QUICK_READ = next(iter(READS))


@dataclass(frozen=True)
class Installation:
    machine: Machine
    server: Server
    secret: str

    def read(self, name: str = QUICK_READ, *, connections: int, seconds: int, revision: str = "2025-11-25") -> Load:
        client = Client(self.server.port, self.secret, revision)
        return client.load(*READS[name], connections=connections, seconds=seconds)

    def megabytes(self) -> float:
        """The proportional set size of all of `serve`'s processes."""
        total = 0
        for process in self._processes():
            with suppress(psutil.Error):  # a probe's shell may have ended meanwhile
                total += process.memory_full_info().pss
        return total / 1e6

    def cpu_seconds(self) -> float:
        total = 0.0
        for process in self._processes():
            with suppress(psutil.Error):
                total += sum(process.cpu_times()[:4])  # its own, and that of its ended children
        return total

    def _processes(self) -> list[psutil.Process]:
        supervisor = psutil.Process(self.server.process.pid)
        return [supervisor, *supervisor.children(recursive=True)]


@contextmanager
def installation(*serve_flags: str, database_url: str = "") -> Iterator[Installation]:
    with tempfile.TemporaryDirectory() as folder:
        machine = Machine(Path(folder), DOCKER_HOST=f"unix://{folder}/docker.sock", DATABASE_URL=database_url)
        machine.apply(
            nodes=[{"name": NODE, "kind": "local"}],
            apps=[{"name": name} for name in APPS],
            deploys=[
                {"name": name, "start_command": "./serve", "directory": f"{folder}/{name}", "targets": [NODE]}
                for name in APPS
            ],
        )
        secret = machine.run("token", "issue", "measured", "--project", "default", "--level", "shell", "--rate", "0")
        server = machine.serve(*serve_flags)
        try:
            yield Installation(machine, server, secret)
        finally:
            server.stop()
