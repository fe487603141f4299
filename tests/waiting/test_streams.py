"""A call that outlasts STARDUST_STREAM_AFTER, which is one second here."""

import json

import pytest
from anyio.from_thread import start_blocking_portal

from tests.standalone.pipes import BRIDGE, Program
from tests.support.official import over_http
from tests.waiting.callers import FOR_EVER, cancel_command, queue_command, tool_call

BOTH = {"Accept": "application/json, text/event-stream"}


def next_event(response):
    return b"".join(iter(response.readline, b"\n")).decode()


def message_in(event):
    name, data = event.splitlines()
    assert name == "event: message"
    return json.loads(data.removeprefix("data: "))


def test_it_continues_as_a_stream_for_those_who_read_one(callers, agent):
    command_id = queue_command(agent)

    def follow(headers, meta=None, timeout=FOR_EVER):
        call = tool_call("node_get_command", meta=meta, command_id=command_id, timeout=timeout)
        return callers.request("POST", "/mcp", agent.secret, call, {"MCP-Protocol-Version": "2025-11-25", **headers})

    released_bridge = BOTH | {"User-Agent": "stardust-mcp-bridge/0.1.0"}
    plain = [follow(each) for each in ({}, {"Accept": "*/*"}, {"Accept": "application/json"}, released_bridge)]
    plain.append(follow(BOTH, timeout=0))
    callers.wait_for_parked(4)
    silent, told = (each.getresponse() for each in [follow(BOTH), follow(BOTH, {"progressToken": "mine"})])

    assert (silent.headers["Content-Type"], silent.headers["X-Accel-Buffering"]) == ("text/event-stream", "no")
    assert next_event(silent) == ": still running\n"
    notes = [message_in(next_event(told)) for _ in range(2)]
    assert {(each["method"], each["params"]["progressToken"]) for each in notes} == {("notifications/progress", "mine")}
    assert notes[0]["params"]["progress"] < notes[1]["params"]["progress"]
    cancel_command(agent, command_id)

    for stream in silent, told:
        last = message_in(stream.read().decode().split("\n\n")[-2])
        assert (last["id"], last["result"]["structuredContent"]["status"]) == (1, "cancelled")
    statuses = [json.load(each.getresponse())["result"]["structuredContent"]["status"] for each in plain]
    assert statuses == ["cancelled"] * 4 + ["ready"]


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_the_official_client_takes_it(callers, agent, tmp_path, mode):
    async def on_progress(progress, total, message):
        (tmp_path / "go").touch()

    async def call():
        async with over_http(callers.server, agent.secret, mode=mode) as client:
            arguments = {"action_name": "house_wait_for_file", "params": {"folder": str(tmp_path)}}
            return await client.call_tool("invoke_action", arguments, progress_callback=on_progress)

    with start_blocking_portal() as portal:
        assert portal.call(call).structured_content == {"found": True}


def test_the_bridge_passes_on_its_progress_and_its_result(callers, agent):
    command_id = queue_command(agent)
    params = {"command_id": command_id, "timeout": FOR_EVER}
    with Program([*BRIDGE, f"{callers.server.url}/mcp"], {"STARDUST_TOKEN": agent.secret}) as bridge:
        bridge.send(tool_call("node_get_command", 1, **params))
        callers.wait_for_parked(1)
        note = bridge.ask(tool_call("node_get_command", 2, {"progressToken": 7}, **params))
        cancel_command(agent, command_id)
        replies = [each for each in bridge.finish() if "id" in each]

    assert (note["method"], note["params"]["progressToken"]) == ("notifications/progress", 7)
    statuses = {each["id"]: json.loads(each["result"]["content"][0]["text"])["status"] for each in replies}
    assert statuses == {1: "cancelled", 2: "cancelled"}
