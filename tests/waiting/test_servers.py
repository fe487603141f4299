"""Waiting across machines, through a shutdown, and under a WSGI server."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from stardust_mcp.audit.models import Entry
from stardust_mcp.fleet.models import Command
from tests.support.agent import Agent
from tests.support.load import post
from tests.support.programs import eventually, free_port
from tests.support.server import ROOT, Server, environment
from tests.waiting.callers import FOR_EVER, HOUSE, Callers, publish, queue_command, reply_to, result_of, tool_call

pytestmark = pytest.mark.slow


def test_a_change_on_one_machine_wakes_a_waiter_on_another(callers, another_machine, agent, app, program):
    sender = callers.park(agent.secret, "node_send_command", node_id="local", command="echo elsewhere")
    with Server("--workers", "1", **another_machine) as other:
        assert result_of(sender)["reply"] == "elsewhere\n"
        poll = callers.park_config_poll(program)
        post(other, agent.secret, "config_set", app_id=app.pk, configs={"A": "b"}, publish=True)
        assert reply_to(poll) == (200, {"version": 1, "configs": {"A": "b"}})


def test_sigterm_answers_those_who_only_watch_and_waits_for_submitted_work(another_machine, agent, program):
    with Server("--no-worker", "--workers", "1", **another_machine) as server, Callers(server, agent.secret) as callers:
        sender = callers.park(agent.secret, "node_send_command", node_id="local", command="true")
        watcher = callers.park(agent.secret, "node_get_command", command_id=Command.objects.get().pk)
        polls = [callers.park_config_poll(program), callers.park_command_poll(program)]

        server.process.terminate()

        assert result_of(watcher)["status"] == "ready"
        assert [reply_to(each) for each in polls] == [(304, None), (200, {"commands": []})]
        Command.objects.update(status="done")
        assert result_of(sender)["status"] == "done"
        assert server.process.wait(60) == 0
    assert server.output.endswith(f"MCP:   {server.url}/mcp\n")
    assert [each.outcome for each in Entry.objects.filter(kind="call", action__endswith="_command")] == ["ok"] * 2


@pytest.fixture
def plain_gunicorn(db):
    port, variables = free_port(), environment(**HOUSE, STARDUST_STREAM_AFTER=1)
    options = ["--bind", f"127.0.0.1:{port}", "--threads", "8", "--no-control-socket"]
    argv = [sys.executable, "-m", "gunicorn", *options, "stardust_mcp.wsgi"]
    with Callers(SimpleNamespace(port=port), Agent().secret) as callers:
        gunicorn = callers.enter_context(subprocess.Popen(argv, cwd=ROOT, env=variables))
        callers.callback(gunicorn.terminate)
        eventually(lambda: _answers(callers))
        yield callers


def _answers(callers):
    try:
        return callers.count() == 0
    except ConnectionRefusedError:
        return False


def test_under_plain_gunicorn_callers_wait_in_threads(plain_gunicorn, agent, app, program, tmp_path):
    callers = plain_gunicorn
    poll = callers.poll_config(program)
    follower = callers.send(agent.secret, "node_get_command", command_id=queue_command(agent), timeout=FOR_EVER)
    released_action = callers.send(agent.secret, "house_wait_for_file", folder=str(tmp_path))
    accept = {"Accept": "application/json, text/event-stream"}
    long_call = callers.request("POST", "/mcp", agent.secret, tool_call("monitor_alarm_list", timeout=2), accept)
    assert "result" in reply_to(long_call)[1]
    assert callers.count("open") == 0

    publish(agent, app)
    Command.objects.update(status="done")
    (tmp_path / "go").touch()

    assert reply_to(poll)[1]["version"] == 1
    assert (result_of(follower)["status"], result_of(released_action)) == ("done", {"found": True})
