"""`serve` as a process: its first start, its children's deaths, and its own end."""

import json
import os
import re
import signal
import stat
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from stardust_mcp.audit import chain
from stardust_mcp.audit.models import Entry
from stardust_mcp.fleet.models import Command
from stardust_mcp.remote import ssh
from stardust_mcp.remote.options import Options
from tests.support import rows
from tests.support.agent import Agent
from tests.support.load import Load, post
from tests.support.machine import children, descendants, web_workers
from tests.support.processes import alive
from tests.support.programs import eventually
from tests.support.server import Process, Server, manage


def health(server, query=""):
    try:
        with urllib.request.urlopen(f"{server.url}/healthz{query}", timeout=60) as reply:
            return reply.status, json.load(reply)["worker"]
    except urllib.error.HTTPError as reply:
        return reply.code, json.load(reply)["worker"]


@pytest.mark.slow
def test_the_first_start_makes_a_private_home_and_an_admin_and_switches_mcp_on(machine):
    here = machine()
    with here.serve(STARDUST_ADMIN_PASSWORD="") as first:
        assert post(first, "sdmcp_unknown", "node_search")[0] == 401
        with urllib.request.urlopen(f"{first.url}/static/stardust/admin.css", timeout=60) as styles:
            assert styles.headers.get_content_type() == "text/css"
    with here.serve(STARDUST_ADMIN_PASSWORD="") as second:
        pass
    assert re.search(r"password is \S{20} \(shown only now\)\nSwitched MCP on", first.output)
    assert second.output == f"Admin: {second.url}/admin/\nMCP:   {second.url}/mcp\n"
    assert [stat.S_IMODE(path.stat().st_mode) for path in (here.home, here.home / "secret_key")] == [0o700, 0o600]


@pytest.mark.parametrize(
    ("arguments", "variables", "error"),
    [
        (["--bind", "6600"], {}, "--bind takes HOST:PORT"),
        ([], {"STARDUST_URL": "stardust.example"}, "STARDUST_URL must be"),
        ([], {"STARDUST_RATE_LIMIT": "lots"}, "STARDUST_RATE_LIMIT must be"),
    ],
)
def test_a_bad_setting_is_one_line_and_a_failure(db, arguments, variables, error):
    done = manage("serve", *arguments, **variables)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert error in done.stderr


def test_without_a_worker_healthz_and_doctor_say_so(server, run, request):
    assert (health(server), health(server, "?strict")) == ((200, "stalled"), (503, "stalled"))
    doctor = run("doctor")
    assert (doctor.code, doctor.err) == (1, "error: These checks failed: worker.\n")

    request.getfixturevalue("worker")
    eventually(lambda: health(server, "?strict") == (200, "ok"))
    assert run("doctor").code == 0


def test_doctor_notices_another_secret_key(db):
    Agent()
    findings = json.loads(manage("doctor", "--json", STARDUST_SECRET_KEY="another").stdout)
    assert {each["check"]: each["status"] for each in findings}["secret_key"] == "failure"


@pytest.mark.slow
def test_killed_children_are_replaced_and_no_answered_call_or_command_is_lost(db, tmp_path):
    node = rows.local_node()
    agent = Agent(node, level="shell", rate=0)
    script = f"echo ran >> {tmp_path}/runs; until [ -e {tmp_path}/go ]; do sleep 0.1; done"
    with Server() as server, Load(server, agent.secret) as load, ThreadPoolExecutor() as threads:
        gunicorn, background = eventually(lambda: len(found := children(server.process.pid)) == 2 and found)
        os.kill(background, signal.SIGKILL)
        waiting = threads.submit(
            post, server, agent.secret, "node_send_command", node_id=node.pk, command=script, timeout=99
        )
        eventually((tmp_path / "runs").exists)  # so the worker is back

        load.wait_for_more()
        for pid in web_workers(server):
            os.kill(pid, signal.SIGKILL)
        assert isinstance(waiting.exception(), OSError)
        load.wait_for_more()
        (tmp_path / "go").touch()
        eventually(Command.objects.filter(status="done", end_audited=True).exists)
        assert children(server.process.pid)[0] == gunicorn
        eventually(lambda: chain.verify().sealed)

    recorded = {json.loads(each.arguments)["params"]["keyword"] for each in Entry.objects.filter(action="node_search")}
    assert (set(load.answered) - recorded, load.errors) == (set(), [])
    sent = Entry.objects.filter(action="node_send_command")
    assert sorted(sent.values_list("kind", "outcome")) == [("call", "unknown"), ("end", "ok")]
    assert (tmp_path / "runs").read_text() == "ran\n"
    assert chain.verify().sealed > 0


@pytest.fixture
def own_home(db, settings, tmp_path):
    """The tests' database, with a home that the shared server does not keep in use."""
    database = os.environ["DATABASE_URL"] or f"sqlite:///{settings.DATABASES['default']['NAME']}"
    return {"STARDUST_HOME": tmp_path / "home", "STARDUST_SECRET_KEY": settings.SECRET_KEY, "DATABASE_URL": database}


def connections_in(home):
    return ssh.sockets(Options(runtime_dir=home["STARDUST_HOME"] / "run"))


@pytest.mark.slow
def test_sigterm_drains_calls_and_leaves_no_child(own_home, sshd, tmp_path):
    node = rows.ssh_node(sshd)
    agent = Agent(node, level="shell")
    script = f"touch {tmp_path}/begun; sleep 1.5; echo finished"
    with Server(**own_home) as server, ThreadPoolExecutor() as threads:
        call = threads.submit(
            post, server, agent.secret, "node_send_command", node_id=node.pk, command=script, timeout=99
        )
        eventually((tmp_path / "begun").exists)
        family = descendants(server.process.pid)
        assert connections_in(own_home)
        assert server.stop() == 0
    assert call.result()[1]["reply"] == "finished\n"
    assert len(family) >= 4
    assert list(filter(alive, family)) == []
    assert connections_in(own_home) == []


@pytest.mark.slow
def test_a_process_that_stops_leaves_the_connections_of_its_home_to_the_others(own_home, sshd, tmp_path):
    node = rows.ssh_node(sshd)
    agent = Agent(node, level="shell")
    script = f"touch {tmp_path}/begun; until [ -e {tmp_path}/go ]; do sleep 0.1; done; echo finished"
    with Process("worker", **own_home):
        with Server("--no-worker", **own_home) as server:
            post(server, agent.secret, "node_send_command", node_id=node.pk, command=script, timeout=1)
            eventually((tmp_path / "begun").exists)
        (tmp_path / "go").touch()
        eventually(Command.objects.exclude(status__in=Command.OPEN).exists)
    assert list(Command.objects.values_list("status", "exit_code")) == [("done", 0)]
    assert connections_in(own_home) == []


@pytest.mark.slow
def test_the_children_end_when_serve_is_killed(db):
    with Server() as server:
        web_workers(server)
        family = descendants(server.process.pid)
        server.process.kill()
        eventually(lambda: not any(map(alive, family)))
