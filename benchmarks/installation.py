"""A fresh installation on SQLite, with one node and a token for it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.client import Client, Load
from tests.support.machine import Machine
from tests.support.server import Server

NODE = "measured-node"


@dataclass(frozen=True)
class Installation:
    machine: Machine
    server: Server
    secret: str

    def get_resource(self, *, connections: int, seconds: int, revision: str = "2025-11-25") -> Load:
        client, arguments = Client(self.server.port, self.secret, revision), {"resource_type": "node", "resource_id": 1}
        return client.load("get_resource", arguments, NODE, connections=connections, seconds=seconds)


@contextmanager
def installation(*serve_flags: str) -> Iterator[Installation]:
    with tempfile.TemporaryDirectory() as folder:
        machine = Machine(Path(folder), DOCKER_HOST=f"unix://{folder}/docker.sock")
        machine.apply(nodes=[{"name": NODE, "kind": "local"}])
        secret = machine.run("token", "issue", "measured", "--project", "default", "--level", "shell", "--rate", "0")
        server = machine.serve("--workers", "2", *serve_flags)
        try:
            yield Installation(machine, server, secret)
        finally:
            server.stop()
