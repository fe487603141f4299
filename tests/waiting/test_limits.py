"""Who is refused when many wait, and who never is."""

import select
import subprocess
from collections import Counter

import pytest

from stardust_mcp.audit.models import Entry
from stardust_mcp.dispatch import registry
from stardust_mcp.fleet.models import Command, Node
from stardust_mcp.jobs import queue
from tests.support.agent import Agent
from tests.support.load import post
from tests.support.programs import eventually
from tests.support.world import World
from tests.waiting.callers import FOR_EVER, queue_command, reply_to, result_of

URGENT = ["job_cancel", "pipeline_cancel", "plan_cancel", "node_cancel_command", "app_stop", "deploy_rollback"]


def kind_of(result):
    return result["error"]["kind"] if isinstance(result.get("error"), dict) else "ok"


def fill_parking(callers, agents):
    """Two agents have 50 calls parked each."""
    params = {"keyword": "nothing", "timeout": FOR_EVER}
    waiters = [callers.send(each.secret, "monitor_alarm_list", **params) for each in agents for _ in range(50)]
    callers.wait_for_parked(50 * len(agents))
    return waiters


def test_a_hundred_waiting_agents_stop_no_cancel_and_no_log_read(callers, agent, node, program, tmp_path):
    (tmp_path / "app.log").write_text("a line\n")
    Node.objects.update(readable_paths=[str(tmp_path)])
    command_id, newcomer = queue_command(agent), Agent.with_everything()
    fill_parking(callers, [agent, Agent.with_everything(rate=0)])

    def call(who, action, **params):
        return post(callers.server, who.secret, action, **params)[1]

    assert "50 calls of yours are waiting" in call(agent, "monitor_alarm_list", timeout=1)["error"]["message"]
    assert "100 calls in all are waiting" in call(newcomer, "monitor_alarm_list", timeout=1)["error"]["message"]
    status, refusal = reply_to(callers.poll_config(program))
    assert (status, "STARDUST_MAX_PARKED" in refusal["detail"]) == (429, True)
    assert "a line" in str(call(agent, "node_logs", node_id="local", path=f"{tmp_path}/app.log"))
    assert call(agent, "node_cancel_command", command_id=command_id)["cancelled"]


@pytest.fixture
def hold_node(callers, node, tmp_path):
    """Starts a command that holds its connection until the test ends. True if it runs, and False if it is busy."""
    running = []

    def hold(agent):
        begun = tmp_path / f"begun-{len(running)}"
        command = f"touch {begun}; until [ -e {tmp_path}/go ]; do sleep 0.2; done"
        call = callers.send(agent.secret, "remote_exec", target="local", command=command, timeoutMs=600_000)
        eventually(lambda: begun.exists() or select.select([call.sock], [], [], 0)[0])
        if begun.exists():
            running.append(call)
        else:
            assert kind_of(result_of(call)) == "busy"
        return begun.exists()

    yield hold
    (tmp_path / "go").touch()
    assert {kind_of(result_of(each)) for each in running} == {"ok"}


def test_connections_to_nodes_are_shared_among_tokens(callers, hold_node):
    agents = [Agent.with_everything() for _ in range(5)]

    held = [len(list(iter(lambda each=each: hold_node(each), False))) for each in agents]

    assert held == [4, 2, 1, 1, 0]
    callers.park(agents[0].secret, "node_send_command", node_id="local", command="true")


@pytest.mark.slow
def test_cancelling_stopping_and_rolling_back_are_never_busy(callers, hold_node, agent):
    world, others = World(agent), [Agent.with_everything(rate=0) for _ in range(3)]
    for each in [agent, *others]:
        while hold_node(each):
            pass
    fill_parking(callers, [agent, others[0]])

    def send(name):
        return callers.send(agent.secret, name, **world.params(registry.actions[name]) | {"timeout": 1})

    assert [kind_of(result_of(send(name))) for name in ("app_start", "job_get")] == ["busy"] * 2
    calls = {name: send(name) for name in [*URGENT, "change_revert"]}
    assert {name: kind_of(result_of(call)) for name, call in calls.items()} == dict.fromkeys(calls, "ok")
    with subprocess.Popen(["sleep", "60"]) as victim:
        kill = {"target": "local", "operation": "kill", "pid": victim.pid, "confirm": True}
        post(callers.server, agent.secret, "remote_processes", **kill)
        assert victim.wait(30) < 0


def test_nor_does_a_full_queue_of_jobs_refuse_them(agent, monkeypatch):
    world = World(agent)
    monkeypatch.setattr(queue, "MAX_OPEN", 0)

    def params(name):
        return world.params(registry.actions[name]) | {"timeout": 0}

    assert agent.refusal("app_start", **params("app_start")).kind == "busy"
    for name in ("app_stop", "deploy_rollback", "change_revert"):
        assert agent.invoke(name, **params(name))["job_id"]


def test_a_caller_that_hangs_up_frees_its_place_and_is_audited(callers, agent):
    sender = callers.park(agent.secret, "node_send_command", node_id="local", command="true")
    sender.close()
    eventually(Entry.objects.filter(action="node_send_command", outcome="ok").exists)
    assert Command.objects.get().status == "ready"

    for waiter in fill_parking(callers, [agent]):
        waiter.close()
    outcomes = Entry.objects.filter(action="monitor_alarm_list").values_list("outcome", flat=True)
    eventually(lambda: Counter(outcomes.all()) == {"ok": 50})
    callers.park(agent.secret, "monitor_alarm_list")


@pytest.mark.slow
def test_a_read_that_holds_a_thread_ends_with_its_caller_and_a_change_does_not(callers, agent, tmp_path):
    command = f"touch {tmp_path}/changing; until [ -e {tmp_path}/finish ]; do sleep 0.1; done; touch {tmp_path}/changed"
    calls = [
        callers.send(agent.secret, "remote_exec", target="local", command=command, timeoutMs=600_000),
        callers.send(agent.secret, "house_wait_for_file", folder=str(tmp_path)),
    ]
    eventually(lambda: (tmp_path / "changing").exists() and (tmp_path / "begun").exists())
    for call in calls:
        call.close()

    eventually(Entry.objects.filter(action="house_wait_for_file").exists)
    (tmp_path / "finish").touch()
    eventually(Entry.objects.filter(action="remote_exec", outcome="ok").exists)
    assert (tmp_path / "changed").exists()
