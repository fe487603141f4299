"""Tool calls: one at a time on a kept connection, or as a load from wrk."""

import http.client
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Load:
    calls: int
    seconds: float
    p99_ms: float

    @property
    def rate(self) -> float:
        return self.calls / self.seconds


class Client:
    def __init__(self, port: int, secret: str = "", revision: str = "2025-11-25") -> None:
        self._port, self._secret, self._revision = port, secret, revision
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)

    def attempt(self, tool: str, **arguments: Any) -> dict[str, Any]:
        self._connection.request("POST", "/mcp", *self.request(tool, arguments))
        return json.load(self._connection.getresponse())["result"]

    def call(self, tool: str, **arguments: Any) -> dict[str, Any]:
        result = self.attempt(tool, **arguments)
        assert not result.get("isError"), result
        return result["structuredContent"]

    def invoke(self, action: str, **params: Any) -> dict[str, Any]:
        return self.call("invoke_action", action_name=action, params=params)

    def load(self, tool: str, arguments: dict[str, Any], expected: str, *, connections: int, seconds: int) -> Load:
        """Every reply must hold the text `expected`."""
        body, headers = self.request(tool, arguments)
        argv = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}", "--timeout", "30"]
        argv += ["-s", str(Path(__file__).with_name("check_replies.lua"))]
        argv += [f"-H{name}: {value}" for name, value in headers.items()]
        argv += [f"http://127.0.0.1:{self._port}/mcp", "--", body, expected]
        counted = json.loads(subprocess.run(argv, check=True, capture_output=True, text=True).stdout.splitlines()[-1])
        assert counted["calls"] and not counted["bad"], counted
        return Load(counted["calls"], counted["seconds"], counted["p99_ms"])

    def request(self, tool: str, arguments: dict[str, Any]) -> tuple[str, dict[str, str]]:
        params: dict[str, Any] = {"name": tool, "arguments": arguments}
        headers = {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": self._revision,
        } | ({"Authorization": f"Bearer {self._secret}"} if self._secret else {})
        if self._revision >= "2026":
            headers |= {"Mcp-Method": "tools/call", "Mcp-Name": tool}
            params["_meta"] = {
                "io.modelcontextprotocol/protocolVersion": self._revision,
                "io.modelcontextprotocol/clientCapabilities": {},
            }
        return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}), headers
