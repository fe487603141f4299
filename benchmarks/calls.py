"""Authenticated, authorized and audited reads, against echo tools that do none of that."""

import json
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median, quantiles

from benchmarks.client import Client, Load
from benchmarks.environments import environment_with
from benchmarks.figures import Figure, interleaved
from benchmarks.installation import QUICK_READ, READS, installation
from tests.support.programs import eventually, free_port

ROUNDS, SECONDS, CONNECTIONS = 15, 2, 16
OLD, NEW = "2025-11-25", "2026-07-28"
FASTMCP, SDK = "fastmcp==4.2.10", "mcp==2.4.1"
PLAIN = ("uvicorn", "--port={port}", "--loop=asyncio", "--http=h11")  # all that installing either peer brings
TUNED = ("uvicorn", "--port={port}", "--loop=uvloop", "--http=httptools")
# With a listening socket for each worker, as `serve` has.
SPREAD = (
    "gunicorn",
    "--bind=127.0.0.1:{port}",
    "--reuse-port",
    "--no-control-socket",
    "-kuvicorn_worker.UvicornWorker",
)
YARDSTICK = "FastMCP with uvloop"
TARGETS = {"get_resource of a node": 1.0, "get_resource of an app": 1.0, "deploy_list": 0.5}


def run() -> Iterator[Figure]:
    with (
        installation() as ours,
        _peer("fastmcp", FASTMCP, *PLAIN) as fastmcp,
        _peer("fastmcp", FASTMCP, *TUNED) as tuned_fastmcp,
        _peer("fastmcp", FASTMCP, *SPREAD) as spread_fastmcp,
        _peer("sdk", SDK, *TUNED) as sdk,
    ):
        read = partial(ours.read, connections=CONNECTIONS, seconds=SECONDS)
        reads = {name: partial(read, name) for name in READS} | {f"{QUICK_READ}, {NEW}": partial(read, revision=NEW)}
        peers = {
            YARDSTICK: partial(_echo, tuned_fastmcp, OLD),
            f"{YARDSTICK}, a socket for each worker": partial(_echo, spread_fastmcp, OLD),
            "FastMCP as it installs": partial(_echo, fastmcp, OLD),
            "official SDK with uvloop": partial(_echo, sdk, OLD),
            f"official SDK with uvloop, {NEW}": partial(_echo, sdk, NEW),
        }
        rounds = interleaved(reads | peers, ROUNDS)
        newest = json.loads(ours.machine.run("audit", "list", "--json"))[0]
        assert newest["id"] >= sum(load.calls for name in reads for load in rounds[name]), "calls went unaudited"

    for name, loads in rounds.items():
        low, ratio, high = quantiles(load.rate / peer.rate for load, peer in zip(loads, rounds[YARDSTICK], strict=True))
        rate, p99 = median(load.rate for load in loads), median(load.p99_ms for load in loads)
        basis = f"quartiles {low:.2f} and {high:.2f}; {rate:,.0f} a second, p99 {p99:.0f} ms"
        yield Figure(name, ratio, "times", basis, at_least=TARGETS.get(name))


def _echo(port: int, revision: str) -> Load:
    client = Client(port, revision=revision)
    return client.load("echo", {"text": "stardust"}, '"text":"stardust"', connections=CONNECTIONS, seconds=SECONDS)


@contextmanager
def _peer(name: str, requirement: str, server: str, *flags: str) -> Iterator[int]:
    port, programs = free_port(), environment_with(name, requirement, "uvicorn[standard]", "uvicorn-worker")
    argv = [programs / server, f"{name}_echo:app", "--workers", "2", "--log-level", "warning"]
    argv += [flag.format(port=port) for flag in flags]
    with subprocess.Popen(argv, cwd=Path(__file__).with_name("peers")) as process:
        try:
            eventually(lambda: _listens(port))
            yield port
        finally:
            process.terminate()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
