"""Both lines of the official TypeScript SDK, against /mcp, the bridge and the standalone server."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from stardust_mcp.endpoint import compact
from stardust_mcp.remote.tools import SPECS
from tests.standalone.pipes import BRIDGE, SERVER, data_of
from tests.support import rows
from tests.support.agent import Agent
from tests.support.server import Server

# Version 1 has only the handshake, and does not tell which revision it agreed on.
CLIENTS = {"v1": (1, None, None), "v2-handshake": (2, "legacy", "2025-11-25"), "v2": (2, "auto", "2026-07-28")}


@pytest.fixture(params=CLIENTS)
def drive(request):
    major, mode, revision = CLIENTS[request.param]

    def drive(*calls, refused=False, **way):
        plan = json.dumps({"major": major, "mode": mode, "calls": calls, **way})
        argv = ["node", Path(__file__).with_name("drive.mjs")]
        seen = json.loads(subprocess.run(argv, input=plan, stdout=subprocess.PIPE, text=True, check=True).stdout)
        if not refused:
            assert (seen.get("failure"), seen["complaints"]) == (None, [])
            assert (seen["server"], seen["revision"]) == ("Stardust", revision)
        return seen

    return drive


def python(*arguments, **env):
    return {"program": {"command": sys.executable, "args": arguments, "env": {"PATH": os.environ["PATH"], **env}}}


@pytest.fixture(scope="module")
def streaming_server(django_db_setup):
    with Server("--no-worker", STARDUST_STREAM_AFTER=1) as server:
        yield server


@pytest.fixture(params=["http", "bridge"])
def way(request, streaming_server, db):
    url = f"{streaming_server.url}/mcp"
    if request.param == "http":
        return lambda token: {"url": url, "token": token}
    return lambda token: python(*BRIDGE, url, STARDUST_TOKEN=token)


def test_a_result_a_refusal_and_an_unknown_tool(drive, way):
    agent = Agent(rows.local_node("café"))
    seen = drive(
        ("invoke_action", {"action_name": "node_search", "params": {"keyword": "caf"}}),
        ("invoke_action", {"action_name": "node_send_command", "params": {"node_id": "café", "command": "true"}}),
        ("nothing", {}),
        **way(agent.secret),
    )
    found, refused, unknown = seen["results"]
    assert set(seen["tools"]) == set(compact.NAMES)
    assert "café" in found["content"][0]["text"]
    assert json.loads(found["content"][0]["text"]) == found["structuredContent"]
    assert (refused["isError"], refused["structuredContent"]["error"]["kind"]) == (True, "forbidden")
    assert unknown == {"thrown": -32602}


@pytest.mark.parametrize("progress", [False, True])
def test_a_call_that_continues_as_a_stream(drive, way, progress):
    waiting = {"action_name": "monitor_alarm_list", "params": {"timeout": 2}}
    seen = drive(("invoke_action", waiting), progress=progress, **way(Agent().secret))
    assert seen["results"][0]["structuredContent"]["total"] == 0
    assert seen["progress"][:1] == ["Still running after 1 s."] * progress


def test_the_schema_of_every_action_is_accepted(drive, server):
    agent = Agent.with_everything(tools="direct")
    listed = [tool["name"] for tool in agent.rpc("tools/list").json()["result"]["tools"]]
    assert "node_search" in listed
    assert drive(url=f"{server.url}/mcp", token=agent.secret)["tools"] == listed


def test_a_bad_token_fails_with_a_message_that_says_so(drive, way):
    Agent()  # switches MCP on
    assert re.search("token|authorization", drive(refused=True, **way("sdmcp_wrong"))["failure"])


def test_the_standalone_server(drive, tmp_path):
    config = json.dumps({"enabled": False, "targets": [{"kind": "local", "name": "here"}]})
    seen = drive(
        ("remote_exec", {"target": "here", "command": "echo é"}),
        ("nothing", {}),
        **python(*SERVER, HOME=str(tmp_path), DSH_WSX_CONFIG=config),
    )
    ran, unknown = seen["results"]
    assert seen["tools"] == list(SPECS)
    assert data_of(ran["content"][1]["text"])["stdout"] == "é\n"
    assert unknown["isError"]
