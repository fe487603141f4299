"""The transport and the order of requests, with a host that misbehaves on demand."""

import io
import json
import tracemalloc

import pytest

from stardust_mcp.standalone.stdio import MAX_LINE_BYTES, Stdio
from tests.protocol.hosts import HANDSHAKE, MODERN, modern, notification, request, tool_call
from tests.standalone.pipes import Program

PROGRAM = """
import os, subprocess
from stardust_mcp.protocol.tools import DataResult
from stardust_mcp.standalone.session import Session
from stardust_mcp.standalone.stdio import Stdio
from tests.protocol.hosts import Host

class Unruly(Host):
    def __init__(self, cancel):
        super().__init__()
        self.release = cancel

    def call(self, call):
        if call.name != "noisy":
            return super().call(call)
        print("from Python")
        os.write(1, b"from a library")
        subprocess.run(["sh", "-c", "echo from a child; cat"])
        return DataResult({})

Session(Stdio.take_over(), Unruly).serve()
"""


@pytest.fixture
def program(pytestconfig):
    with Program(["-c", PROGRAM], {"PYTHONPATH": str(pytestconfig.rootpath)}) as program:
        yield program


def ids(replies):
    return [reply["id"] for reply in replies]


def cancel(id):
    return notification("notifications/cancelled", requestId=id)


def test_initialize_confirms_only_a_known_handshake_revision(program):
    asked = [*HANDSHAKE, MODERN, "1999-01-01", None]
    replies = program.finish(*[request("initialize", protocolVersion=revision) for revision in asked])
    assert [reply["result"]["protocolVersion"] for reply in replies] == [*HANDSHAKE, *["2024-11-05"] * 3]


def test_both_eras_are_served_by_one_process(program):
    program.ask(request("initialize", protocolVersion="2025-06-18"))
    assert program.ask(modern(tool_call("deny")))["result"]["resultType"] == "complete"
    assert program.ask(tool_call("deny"))["error"]["code"] == -32003
    assert program.ask(modern(request("tools/list"), "2099-01-01"))["error"]["code"] == -32022
    assert program.ask(request("server/discover"))["error"]["code"] == -32602


def test_pending_requests_are_answered_in_order_before_the_exit(program):
    messages = [tool_call("echo", id) if id % 2 else request("tools/list", id) for id in range(600)]
    assert ids(program.finish(*messages)) == list(range(600))


def test_ping_overtakes_a_running_tool_and_nothing_else_does(program):
    program.send(tool_call("wait", 1), request("tools/list", 2), tool_call("echo", 3))
    assert program.ask(request("ping", 4))["id"] == 4
    assert ids(program.finish(cancel(1))) == [2, 3]


def test_a_request_cancelled_while_it_waits_never_runs(program):
    messages = [tool_call("wait", 1), tool_call("noisy", "1"), tool_call("echo", 2)]
    assert ids(program.finish(*messages, cancel("1"), cancel(99), cancel({}), cancel(1))) == [2]
    assert "from Python" not in program.stderr


def test_batches_are_served_only_in_their_revision(program):
    batch = [tool_call("echo", 1), notification("notifications/initialized"), request("ping", 2)]
    assert program.ask(batch)["error"]["code"] == -32600
    program.ask(request("initialize", protocolVersion="2025-03-26"))
    assert ids(program.ask(batch)) == [1, 2]


def test_libraries_and_children_cannot_touch_the_protocol_streams(program):
    assert program.ask(tool_call("noisy"))["result"]["isError"] is False
    assert program.finish() == []
    assert all(f"from {source}" in program.stderr for source in ("Python", "a library", "a child"))


def test_a_handler_that_throws_does_not_end_the_server(program):
    crashed, served = program.finish(tool_call("crash", 1), tool_call("echo", 2))
    assert crashed["error"]["data"]["reference"] in program.stderr
    assert served["result"]["isError"] is False


def test_lines_are_read_as_shells_and_editors_write_them(program):
    ping = json.dumps(request("ping")).encode()
    replies = program.finish(b"\xef\xbb\xbf" + ping + b"\r\n", b"\r\n  \n", b"{\n", ping)
    assert ids(replies) == [1, None, 1]
    assert replies[1]["error"]["message"].startswith("Parse error: ")


def test_a_line_stops_at_8_mib_and_the_next_is_served(program):
    ping = json.dumps(request("ping")).encode()
    replies = program.finish(ping.ljust(MAX_LINE_BYTES) + b"\n", ping.ljust(MAX_LINE_BYTES + 1) + b"\n", ping)
    assert ids(replies) == [1, None, 1]
    assert "8 MiB" in replies[1]["error"]["message"]


def test_an_endless_line_is_dropped_in_bounded_memory(tmp_path):
    with (tmp_path / "line").open("w+b") as source:
        source.truncate(12 * MAX_LINE_BYTES)
        tracemalloc.start()
        received = list(Stdio(source, io.BytesIO()).receive())
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert len(received) == 1
    assert peak < 3 * MAX_LINE_BYTES
