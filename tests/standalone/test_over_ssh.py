"""The seven tools, cancellation and exits, against a real sshd."""

import json
import os
import signal
import socketserver
import subprocess
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import anyio
import pytest

from tests.protocol.hosts import notification, request, tool_call
from tests.standalone.pipes import SERVER, data_of, is_running, official_client, stand_in
from tests.support.programs import eventually, require


class EngineApi(BaseHTTPRequestHandler):
    """As much of Docker's as `docker ps` needs."""

    def do_GET(self):
        containers = [{"Id": "a" * 64, "Names": ["/web"], "Image": "nginx", "State": "running", "Status": "Up"}]
        body = json.dumps(containers).encode() if "/containers/json" in self.path else b""
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def docker(sshd):
    require("docker")
    with socketserver.UnixStreamServer(str(sshd.folder / "docker.sock"), EngineApi) as engine:
        threading.Thread(target=engine.serve_forever, args=(0.01,)).start()
        yield
        engine.shutdown()


@pytest.fixture
def sleeper():
    with subprocess.Popen(["sleep", f"600.{os.getpid()}"]) as process:
        yield process
        process.kill()


@pytest.mark.usefixtures("docker")
@pytest.mark.parametrize(("mode", "revision"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_the_official_client_drives_all_seven_tools(mode, revision, sshd, ssh_config, environment, sleeper, tmp_path):
    unit = "LoadState=loaded ActiveState=active SubState=running"
    stand_in(sshd.folder / "bin/systemctl", f"case $1 in show) printf '%s\\n' {unit} ;; *) echo running ;; esac")
    source, remote, copy = (tmp_path / name for name in ("source", "it's $HOME", "copy"))
    source.write_bytes(bytes(range(256)))
    called = set()

    async def drive(client):
        async def call(name, *, ok=True, **arguments):
            called.add(name)
            result = await client.call_tool(name, {"target": "box", **arguments})
            assert result.is_error is not ok, result.content
            assert result.content[0].text.startswith("FAILED: ") is not ok
            return data_of(result.content[1].text)

        assert client.protocol_version == revision
        (target,) = (await call("remote_status", refresh=True))["targets"]
        assert (target["status"], target["facts"]["hostname"]) == ("online", os.uname().nodename)

        ran = await call("remote_exec", ok=False, command="echo $SSH_CONNECTION; echo é >&2; exit 3")
        assert (ran["exitCode"], ran["stdout"].split()[-1], ran["stderr"]) == (3, str(sshd.port), "é\n")

        await call("remote_files", operation="upload", localPath=str(source), remotePath=str(remote))
        await call("remote_files", operation="download", localPath=str(copy), remotePath=str(remote))
        assert copy.read_bytes() == source.read_bytes()
        listed = await call("remote_files", operation="list", remotePath=str(tmp_path))
        assert remote.name in [entry["name"] for entry in listed["entries"]]

        assert [found["name"] for found in (await call("remote_docker", operation="ps"))["containers"]] == ["web"]

        services = await call("remote_services", operation="status", services=["nginx"])
        assert services["services"] == [{"name": "nginx", "active": "active", "sub": "running"}]

        found = await call("remote_processes", operation="list", filter=" ".join(sleeper.args))
        assert sleeper.pid in [process["pid"] for process in found["processes"]]
        await call("remote_processes", operation="kill", pid=sleeper.pid, confirm=True)
        assert sleeper.wait() == -signal.SIGTERM

        assert (await call("remote_panel", action="status"))["totals"]["online"] == 1
        assert called == {tool.name for tool in (await client.list_tools()).tools}

    async def connect():
        async with official_client(SERVER, environment(ssh_config), mode) as client:
            await drive(client)

    anyio.run(connect)


def start_a_long_command(program, folder):
    """Returns the pid of the command's own child."""
    pid = folder / "pid"
    program.send(tool_call("remote_exec", "long", target="box", command=f"sleep 600 & echo $! >{pid}; wait"))
    return int(eventually(lambda: pid.exists() and pid.read_text()))


def test_cancelling_kills_the_remote_command(launch, ssh_config, tmp_path):
    with launch(ssh_config) as program:
        pid = start_a_long_command(program, tmp_path)
        assert program.ask(request("ping", 2))["id"] == 2
        assert is_running(pid)
        program.send(notification("notifications/cancelled", requestId="long"))
        eventually(lambda: not is_running(pid))
        (reply,) = program.finish(tool_call("remote_exec", 3, target="box", command="true"))
    assert (reply["id"], reply["result"]["isError"]) == (3, False)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_no_remote_command_outlives_the_server(number, launch, ssh_config, tmp_path):
    ssh_config["ssh"]["controlPersistSec"] = 1
    with launch(ssh_config) as program:
        pid = start_a_long_command(program, tmp_path)
        program.process.send_signal(number)
        program.process.wait()
        eventually(lambda: not is_running(pid))


@pytest.mark.parametrize(
    "end", [lambda process: process.stdin.close(), subprocess.Popen.terminate], ids=["eof", "term"]
)
def test_an_exit_leaves_no_connection_and_no_file(end, launch, ssh_config, scratch):
    def masters():
        return scratch in subprocess.run(["ps", "-Aww", "-o", "args="], capture_output=True, text=True).stdout

    ssh_config["ssh"]["controlPersistSec"] = 600
    with launch(ssh_config) as program:
        program.ask(tool_call("remote_exec", target="box", command="true"))
        assert masters()
        end(program.process)
        program.process.wait()
    assert list(Path(scratch).iterdir()) == []
    eventually(lambda: not masters())
