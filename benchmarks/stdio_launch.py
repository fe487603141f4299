"""From launch to the `initialize` reply, beside a minimal server on the official Python SDK."""

import json
import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.figures import Figure, interleaved, show

ROUNDS = 15

_SERVERS = {
    "stardust": [str(Path(sysconfig.get_path("scripts"), "stardust-mcp-stdio"))],
    "official_sdk": [sys.executable, "-c", "from mcp.server import MCPServer; MCPServer('minimal').run()"],
}
# The first probes of four targets compete with the handshake, as they do in use.
_CONFIG = {"collectDocker": False, "targets": [{"kind": "local", "id": f"t{n}"} for n in range(4)]}
_INITIALIZE = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}},
}


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as home:
        env = {"PATH": os.environ["PATH"], "HOME": home, "DSH_WSX_CONFIG": json.dumps(_CONFIG)}
        times = interleaved({name: partial(_launch, argv, env) for name, argv in _SERVERS.items()}, ROUNDS)
    ours, theirs = (statistics.median(times[name]) for name in _SERVERS)
    basis = f"{ours:.0f} ms against {theirs:.0f} ms"
    yield Figure("Launch to initialize, against the official SDK", ours / theirs, "times", basis, at_most=0.25)


def _launch(argv: list[str], env: dict[str, str]) -> float:
    began = time.perf_counter()
    pipe = subprocess.PIPE
    with subprocess.Popen(argv, env=env, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as server:
        assert server.stdin and server.stdout
        print(json.dumps(_INITIALIZE), file=server.stdin, flush=True)
        reply = server.stdout.readline()
        elapsed = (time.perf_counter() - began) * 1000
        _, said = server.communicate()
    if "result" not in json.loads(reply or "{}"):
        raise RuntimeError(f"{argv[0]} did not initialize: {reply}{said}")
    return elapsed


if __name__ == "__main__":
    show(run())
