"""An authenticated, authorized and audited call, against echo tools that do none of that."""

import json
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.client import Client, Load
from benchmarks.environments import environment_with
from benchmarks.figures import Figure, interleaved
from benchmarks.installation import installation
from tests.support.programs import eventually, free_port

ROUNDS, SECONDS, CONNECTIONS = 5, 5, 16
OLD, NEW = "2025-11-25", "2026-07-28"
FASTMCP, SDK = "fastmcp==4.2.10", "mcp==2.4.1"
PLAIN = ("--loop", "asyncio", "--http", "h11")  # all that installing either peer brings
TUNED = ("--loop", "uvloop", "--http", "httptools")


def run() -> Iterator[Figure]:
    with (
        installation() as ours,
        _peer("fastmcp", FASTMCP, *PLAIN) as fastmcp,
        _peer("fastmcp", FASTMCP, *TUNED) as tuned_fastmcp,
        _peer("sdk", SDK, *TUNED) as sdk,
    ):
        get_resource = partial(ours.get_resource, connections=CONNECTIONS, seconds=SECONDS)
        peers = {
            f"FastMCP {OLD}": partial(_echo, fastmcp, OLD),
            f"FastMCP, uvloop {OLD}": partial(_echo, tuned_fastmcp, OLD),
            f"official SDK, uvloop {OLD}": partial(_echo, sdk, OLD),
            f"official SDK, uvloop {NEW}": partial(_echo, sdk, NEW),
        }
        contenders = {f"ours {OLD}": get_resource, f"ours {NEW}": partial(get_resource, revision=NEW)} | peers
        rounds = interleaved(contenders, ROUNDS)
        answered = sum(load.calls for name, loads in rounds.items() if "ours" in name for load in loads)
        newest = json.loads(ours.machine.run("audit", "list", "--json"))[0]
        assert newest["id"] >= answered, "calls went unaudited"

    rate = {name: median(load.rate for load in loads) for name, loads in rounds.items()}
    p99 = {name: median(load.p99_ms for load in loads) for name, loads in rounds.items()}
    for peer in peers:
        us, target = f"ours {peer.split()[-1]}", 1.0 if peer.startswith("FastMCP") else None
        basis = f"{rate[us]:,.0f} and {rate[peer]:,.0f} a second"
        yield Figure(f"calls against {peer}", rate[us] / rate[peer], "times", basis, at_least=target)
        basis = f"{p99[us]:.1f} and {p99[peer]:.1f} ms"
        yield Figure(f"p99 against {peer}", p99[us] / p99[peer], "times", basis, at_most=target)


def _echo(port: int, revision: str) -> Load:
    client = Client(port, revision=revision)
    return client.load("echo", {"text": "stardust"}, '"text":"stardust"', connections=CONNECTIONS, seconds=SECONDS)


@contextmanager
def _peer(name: str, requirement: str, *flags: str) -> Iterator[int]:
    port, programs = free_port(), environment_with(name, requirement, "uvicorn[standard]")
    argv = [programs / "uvicorn", f"{name}_echo:app", "--port", str(port), "--workers", "2", "--log-level", "warning"]
    with subprocess.Popen([*argv, *flags], cwd=Path(__file__).with_name("peers")) as process:
        try:
            eventually(lambda: _listens(port))
            yield port
        finally:
            process.terminate()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
