"""The official client drives every operation of the seven tools, over each channel and each transport."""

import base64
import os
import signal
import subprocess

import anyio
import pytest

from stardust_mcp.audit.models import Entry
from stardust_mcp.remote.tools import SPECS
from tests.standalone.pipes import BRIDGE, SERVER, data_of, official_client
from tests.support import rows, stand_ins
from tests.support.agent import Agent
from tests.support.official import over_http
from tests.support.programs import require


async def status_and_panel(call, **_):
    (target,) = (await call("remote_status", refresh=True))["targets"]
    assert (target["status"], target["facts"]["hostname"]) == ("online", os.uname().nodename)
    totals = (await call("remote_panel", action="status"))["totals"]
    assert (totals["online"], totals["dockerRunning"]) == (1, 1)


async def commands(call, channel, **_):
    ran = await call("remote_exec", ok=False, command="echo out; echo é >&2; exit 3")
    assert (ran["channel"], ran["exitCode"], ran["stdout"], ran["stderr"]) == (channel, 3, "out\n", "é\n")


async def files(call, folder, on_platform, **_):
    source, remote, copy = (folder / name for name in ("source", "it's $HOME", "copy"))
    source.write_bytes(bytes(range(1, 256)))
    if on_platform:
        content = base64.b64encode(source.read_bytes()).decode()
        await call("remote_files", operation="upload", content=content, encoding="base64", remotePath=str(remote))
        assert (await call("remote_files", operation="download", remotePath=str(remote)))["content"] == content
    else:
        await call("remote_files", operation="upload", localPath=str(source), remotePath=str(remote))
        await call("remote_files", operation="download", localPath=str(copy), remotePath=str(remote))
        assert copy.read_bytes() == source.read_bytes()
    assert (await call("remote_files", operation="read", remotePath=str(remote), maxBytes=2))["content"] == "\1\2"
    listed = await call("remote_files", operation="list", remotePath=str(folder))
    assert remote.name in [entry["name"] for entry in listed["entries"]]


async def containers(call, engine, **_):
    engine.logs["web"] = [(1, "hello\n")]
    assert [found["name"] for found in (await call("remote_docker", operation="ps"))["containers"]] == ["web", "db"]
    assert (await call("remote_docker", operation="logs", container="web"))["output"] == "hello\n"
    for operation in ("stop", "start", "pause", "unpause", "restart"):
        await call("remote_docker", operation=operation, container="web")
        assert [each[1] for each in engine.requests if each[0] == "POST"][-1] == f"/containers/web/{operation}"


async def services(call, **_):
    for operation in ("start", "reload", "restart", "stop"):
        await call("remote_services", operation=operation, service="nginx")
        (found,) = (await call("remote_services", operation="status", services=["nginx"]))["services"]
        assert found["active"] == ("inactive" if operation == "stop" else "active")


async def processes(call, folder, **_):
    with subprocess.Popen(["sh", "-c", "read _", str(folder)], stdin=subprocess.PIPE) as victim:
        (found,) = (await call("remote_processes", operation="list", filter=f"read _ {folder}"))["processes"]
        assert found["pid"] == victim.pid
        await call("remote_processes", operation="kill", pid=victim.pid, confirm=True)
        assert victim.wait(30) == -signal.SIGTERM


@pytest.fixture
def drive(programs, engine, systemd, tmp_path, request):
    require("docker")
    engine.reset()
    systemd.add_running("nginx")
    systemd.install(programs)
    request.addfinalizer((programs / "systemctl").unlink)

    async def drive(connection, mode, channel, on_platform):
        called = set()

        async def call(name, *, ok=True, **arguments):
            called.add((name, arguments.get("operation", "")))
            result = await client.call_tool(name, {"target": "box", **arguments})
            assert result.is_error is not ok, result.content
            assert result.content[0].text.startswith("FAILED: ") is not ok
            return data_of(result.content[1].text)

        async with connection as client:
            assert client.protocol_version == {"auto": "2026-07-28", "legacy": "2025-11-25"}[mode]
            assert {tool.name for tool in (await client.list_tools()).tools} == set(SPECS)
            for steps in (status_and_panel, commands, files, containers, services, processes):
                await steps(call, channel=channel, engine=engine, folder=tmp_path, on_platform=on_platform)
        assert called == {(spec.name, operation) for spec in SPECS.values() for operation in spec.effects}

    return drive


@pytest.mark.parametrize(
    ("channel", "mode"), [("ssh", "auto"), ("ssh", "legacy"), ("wsl", "legacy"), ("local", "auto")]
)
def test_over_stdio(drive, channel, mode, ssh_config, environment, on_the_node, programs):
    config = ssh_config | {"wsl": {"executable": str(stand_ins.wsl(programs, "Ubuntu"))}}
    if channel != "ssh":
        config["targets"] = [{"id": "box", "kind": channel, "distro": "Ubuntu", "channel": "wsl"}]
    anyio.run(drive, official_client(SERVER, environment(config, **on_the_node), mode), mode, channel, False)


@pytest.fixture
def secret(server, sshd):
    return Agent(rows.ssh_node(sshd, "box"), level="shell", tools="remote").secret


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.slow
def test_through_the_bridge(drive, server, secret, mode):
    client = official_client([*BRIDGE, server.url], {"STARDUST_TOKEN": secret}, mode)
    anyio.run(drive, client, mode, "ssh", True)
    assert set(Entry.objects.filter(kind="call").values_list("action", flat=True)) == set(SPECS)


def test_over_http(drive, server, secret):
    anyio.run(drive, over_http(server, secret), "auto", "ssh", True)
