"""A small tool host, and the messages that tests send to it."""

import json
import threading

from stardust_mcp.protocol.arguments import Parameters
from stardust_mcp.protocol.failures import Forbidden
from stardust_mcp.protocol.http import Exchange
from stardust_mcp.protocol.resumable import finish
from stardust_mcp.protocol.tools import DataResult, SummaryResult, Tool, UnknownTool

MODERN = "2026-07-28"
HANDSHAKE = ["2024-10-07", "2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"]
ECHO = Parameters({"type": "object", "properties": {"n": {"type": "integer"}, "text": {"type": "string"}}})


class Host:
    instructions = "Call echo."

    def __init__(self):
        self.calls, self.greeted, self.rejected = [], [], []
        self.release = threading.Event()

    def tools(self):
        return [Tool("echo", "Repeats.", ECHO.schema, read_only=True), Tool("deny", "Refuses.", ECHO.schema, False)]

    def call(self, call):
        self.calls.append(call)
        match call.name:
            case "echo" | "回声":
                return DataResult(ECHO.accept(call.arguments))
            case "wait":
                return DataResult({"released": self.release.wait(60)})
            case "exit":
                return DataResult({"exit_code": 3}, is_error=True)
            case "odd":
                return DataResult({"load": float("nan"), "text": "a\ud800"})
            case "summary":
                return SummaryResult(**call.arguments)
            case "deny":
                raise Forbidden("Needs operate.", level="operate")
            case "crash":
                raise RuntimeError("password=hunter2")
        raise UnknownTool(f"Unknown tool: {call.name}")

    def greet(self, client_name):
        self.greeted.append(client_name)

    def reject(self, call, reason):
        self.rejected.append((call.name, reason))


def request(method, id=1, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def notification(method, **params):
    return {"jsonrpc": "2.0", "method": method, "params": params}


def tool_call(name, id=1, /, **arguments):
    return request("tools/call", id, name=name, arguments=arguments)


def modern(message, version=MODERN):
    meta = {
        "io.modelcontextprotocol/protocolVersion": version,
        "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/clientInfo": {"name": "tester", "version": "1"},
    }
    return message | {"params": message["params"] | {"_meta": meta}}


def post(body, revision=None, *, host=None, headers=None):
    """The status and decoded reply, for a message sent as a correct client of `revision` would."""
    sent = {"MCP-Protocol-Version": revision}
    if revision == MODERN and isinstance(body, dict):
        body = modern(body)
        sent |= {"Mcp-Method": body["method"], "Mcp-Name": body["params"].get("name")}
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    reply = finish(Exchange(data, (sent | (headers or {})).get).answer(host or Host()))
    return reply.status, json.loads(reply.body) if reply.body else None
