"""The official client drives all seven tools, through the real gunicorn, on a real sshd."""

import asyncio
import subprocess

import pytest

from stardust_mcp.audit.models import Entry
from tests.standalone.pipes import data_of, official_client
from tests.support.agent import Agent
from tests.support.clients import over_http


def through_the_bridge(url, secret, mode):
    return official_client(["-m", "stardust_mcp", "bridge", url], {"STARDUST_TOKEN": secret}, mode)


@pytest.fixture
def sleeper():
    with subprocess.Popen(["sleep", "600"]) as process:
        yield process
        process.kill()


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("connect", [over_http, through_the_bridge])
def test_all_seven_tools_work(server, node, engine, logs, sleeper, connect, mode):
    agent, used = Agent(node, level="shell", tools="remote"), set()

    async def drive():
        async with connect(f"{server.url}/mcp", agent.secret, mode) as client:

            async def call(tool, **arguments):
                result = await client.call_tool(tool, {"target": "web-1", **arguments})
                assert not result.is_error, result
                used.add(tool)
                return data_of(result.content[1].text)

            assert (await call("remote_status", refresh=True))["targets"][0]["status"] == "online"
            assert (await call("remote_exec", command="echo $((6 * 7))"))["stdout"] == "42\n"
            await call("remote_files", operation="upload", remotePath=f"{logs}/note", content="héllo")
            assert (await call("remote_files", operation="read", remotePath=f"{logs}/note"))["content"] == "héllo"
            await call("remote_docker", operation="start", container="db")
            services = await call("remote_services", operation="status", services=["mail"])
            assert services["services"] == [{"name": "mail", "active": "failed", "sub": "failed"}]
            await call("remote_processes", operation="kill", pid=sleeper.pid, confirm=True)
            assert (await call("remote_panel", action="status"))["url"] == f"{server.url}/admin/fleet/node/fleet/"
            assert {tool.name for tool in (await client.list_tools()).tools} == used

    asyncio.run(drive())
    assert (len(used), engine.states["db"], sleeper.wait(60)) == (7, "running", -15)
    assert set(Entry.objects.filter(token_id=agent.token.pk, outcome="ok").values_list("action", flat=True)) == used
