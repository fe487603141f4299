"""Measures launch to the `initialize` reply: `python -m tests.standalone.launch_time`. Not part of the suite."""

import json
import statistics
import tempfile
import time

from tests.protocol.hosts import request
from tests.standalone.pipes import SERVER, Program

RUNS = 15
INITIALIZE = request(
    "initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo={"name": "", "version": ""}
)
SERVERS = {
    "Stardust": SERVER,
    "official SDK": ["-c", "from mcp.server import MCPServer; MCPServer('minimal').run()"],
}


def launch(arguments, env):
    began = time.perf_counter()
    with Program(arguments, env) as program:
        assert "result" in program.ask(INITIALIZE)
        return (time.perf_counter() - began) * 1000


if __name__ == "__main__":
    config = {"collectDocker": False, "targets": [{"kind": "local", "id": f"t{n}"} for n in range(4)]}
    with tempfile.TemporaryDirectory() as home:
        env = {"HOME": home, "DSH_WSX_CONFIG": json.dumps(config)}
        rounds = [[launch(arguments, env) for arguments in SERVERS.values()] for _ in range(RUNS)]
    for name, times in zip(SERVERS, zip(*rounds, strict=True), strict=True):
        print(f"{name}: median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms")
