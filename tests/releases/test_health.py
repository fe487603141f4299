"""What "healthy" means."""

import shlex
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.fleet.targets import new_connector, target_of
from stardust_mcp.releases import versions
from stardust_mcp.releases.execution import install_steps
from stardust_mcp.releases.models import Install
from stardust_mcp.releases.node import health, process
from stardust_mcp.releases.node.probe import probe_install
from stardust_mcp.remote.shell import sh
from tests.releases.archive_files import tar
from tests.releases.calls import control, reported, roll_out, upload
from tests.support import stand_ins
from tests.support.processes import alive
from tests.support.programs import free_port, require

PYTHON = shlex.quote(sys.executable)
DAEMON = """\
import os, sys, time
if os.fork():
    while not os.path.exists("daemon"):
        time.sleep(0.01)
    sys.exit()
os.setsid()
if "keeps-output" not in sys.argv:
    os.closerange(0, 3 if "clears-environment" in sys.argv else 256)
with open("daemon.new", "w") as file:
    file.write(str(os.getpid()))
os.rename("daemon.new", "daemon")
os.execve("/bin/sleep", ["sleep", "120"], {} if "clears-environment" in sys.argv else os.environ)
"""


class Answers(BaseHTTPRequestHandler):
    """/302/500 redirects to /500, which answers 500. /slow does not answer."""

    def do_GET(self):
        status, _, rest = self.path[1:].partition("/")
        if status == "slow":
            self.server.closing.wait(120)
            return
        with suppress(OSError):
            self.send_response(int(status))
            if rest:
                self.send_header("Location", f"/{rest}")
            self.send_header("Content-Length", "0")
            self.end_headers()
        if rest:  # a client that sends its next request on this connection gets no answer
            self.server.closing.wait(0.2)

    def log_message(self, *_):
        pass


@contextmanager
def other_program(port):
    with ThreadingHTTPServer(("127.0.0.1", port), Answers) as server:
        server.closing = threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            server.closing.set()
            server.shutdown()


@pytest.mark.parametrize(
    "tool", ["curl", *(pytest.param(tool, marks=pytest.mark.slow) for tool in ("wget", "busybox", "python3"))]
)
def test_every_tool_gives_the_same_verdict(open_shop, tmp_path, monkeypatch, tool):
    shop = open_shop(runner="command", stop_command="true", status_command="true")
    folder = stand_ins.busybox(tmp_path / "bin")
    if tool != "busybox":
        (folder / "wget").unlink()
        (folder / tool).symlink_to(sys.executable if tool == "python3" else require(tool))
    (folder / "sh").unlink()
    (folder / "sh").symlink_to(require("dash"))  # BusyBox's own finds its wget without the PATH
    monkeypatch.setenv("PATH", str(folder))

    def problem(url):
        shop.configure(health_check=url)
        install = Install.objects.get()
        found = probe_install(new_connector(), install.launch, target_of(install.node))
        assert found.healthy != bool(found.detail)
        return found.detail.removeprefix("The health check failed: ")

    with other_program(free_port()) as url:
        assert [problem(f"{url}/{path}") for path in ("204", "302/200", "302/500", "404", "300")] == [
            *("", ""),
            *(f"it answered {status}." for status in (500, 404, 300)),
        ]
        monkeypatch.setattr(health, "FETCH_SECONDS", 0)
        assert problem(f"{url}/slow") == "no answer within 0 s."
    monkeypatch.setattr(health, "FETCH_SECONDS", 5)
    assert problem(url).startswith("no answer")


@pytest.mark.slow
def test_another_program_on_its_port_is_not_taken_for_an_app_that_is_slow_to_bind(open_shop, worker, agent):
    shop = open_shop(start_command=f"sleep 20; {PYTHON} server.py", health_check="http://127.0.0.1:{port}/200")
    upload(shop, "one")

    with other_program(shop.installs[0].port):
        job = roll_out(agent)

    assert job["status"] == "failed"
    assert f"Another program answers on port {shop.installs[0].port} of web-1" in job["message"]
    assert reported(agent) == [(None, "empty")]


@pytest.mark.slow
def test_with_a_check_that_passes_without_it_an_app_must_outlast_the_whole_timeout(open_shop, worker, agent):
    with other_program(free_port()) as url:
        upload(open_shop(start_command="sleep 2", health_check=f"{url}/200"), "one")
        job = roll_out(agent)

    assert job["status"] == "failed"
    assert "the health check passes without the app" in job["message"]


@pytest.mark.slow
def test_an_app_that_is_a_new_process_at_each_look_is_not_healthy(open_shop, worker, agent, monkeypatch):
    monkeypatch.setattr(install_steps, "SETTLE_SECONDS", 0.2)
    monkeypatch.setattr(process, "status", lambda _: sh("echo running $$"))
    upload(open_shop(health_check="", health_timeout=1), "one")

    assert "It keeps restarting." in roll_out(agent)["message"]


@pytest.mark.slow
@pytest.mark.parametrize("habit", ["closes-files", "clears-environment"])
def test_an_app_that_daemonizes_fails_and_does_not_stay(open_shop, worker, agent, habit):
    shop = open_shop(start_command=f"{PYTHON} -S daemon.py {habit}", health_check="false")
    version = versions.upload(SYSTEM, shop.deploy, tar(("daemon.py", DAEMON)))

    job = roll_out(agent)

    assert not alive(Path(shop.installs[0].directory, "releases", version.release, "daemon").read_text())
    assert (job["status"], "must stay in the foreground" in job["message"]) == ("failed", True)


@pytest.mark.slow
def test_a_daemon_that_keeps_its_output_open_is_stopped_too(open_shop, worker, agent, monkeypatch):
    monkeypatch.setattr(process, "GRACE_SECONDS", 1)
    shop = open_shop(start_command=f"{PYTHON} -S daemon.py keeps-output", health_check="[ -e daemon ]")
    versions.upload(SYSTEM, shop.deploy, tar(("daemon.py", DAEMON)))
    roll_out(agent)

    assert control(agent, "stop")["status"] == "succeeded"

    assert not alive(Path(shop.installs[0].directory, "current/daemon").read_text())
