"""From launch to the `initialize` reply, beside a minimal server on the official Python SDK.

`python -m benchmarks.stdio_launch` fails if the standalone server takes more than a quarter as long.
"""

import json
import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

TARGET_RATIO = 0.25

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


def run(rounds: int = 15) -> dict[str, float]:
    """Medians in milliseconds, and their ratio. The servers take turns, so a busy moment slows both."""
    with tempfile.TemporaryDirectory() as home:
        env = {"PATH": os.environ["PATH"], "HOME": home, "DSH_WSX_CONFIG": json.dumps(_CONFIG)}
        # The first round only compiles bytecode and warms the disk cache.
        _, *measured = [{name: _launch(argv, env) for name, argv in _SERVERS.items()} for _ in range(1 + rounds)]
    medians = {f"{name}_ms": statistics.median(times[name] for times in measured) for name in _SERVERS}
    return {**medians, "ratio": medians["stardust_ms"] / medians["official_sdk_ms"]}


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
    figures = run()
    print(f"stardust-mcp-stdio  {figures['stardust_ms']:6.0f} ms")
    print(f"official SDK        {figures['official_sdk_ms']:6.0f} ms")
    print(f"ratio               {figures['ratio']:6.2f} (at most {TARGET_RATIO})")
    sys.exit(figures["ratio"] > TARGET_RATIO)
