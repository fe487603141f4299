"""Changes to services, containers and processes: their previews, their records and their reverts."""

import subprocess

import pytest

from tests.changes.previews import preview_of
from tests.support import stand_ins
from tests.support.agent import Agent


@pytest.fixture
def agent(node):
    return Agent(node, level="operate", rate=0)


def change_by(agent, action, **params):
    agent.invoke(action, **params)
    return agent.invoke("recent_changes", node_id="web-1")["records"][0]["change_id"]


def container(agent, operation):
    return change_by(agent, "remote_docker", target="web-1", operation=operation, container="web")


def test_a_stopped_service_is_started_again_unless_somebody_has(agent, units, systemd, worker):
    stop = {"target": "web-1", "operation": "stop", "service": "web"}
    preview = preview_of(agent, "remote_services", **stop)
    change_id = change_by(agent, "remote_services", **stop)

    assert (preview.parts[0].text, preview.revertible) == ("web is active now, and will be stopped.", True)
    assert agent.invoke("change_get", change_id=change_id)["diff"] == "-web: active\n+web: inactive"
    systemd.systemctl("start", "web")
    assert "it was left inactive, and is active now" in agent.refusal("change_revert", change_id=change_id).message
    systemd.systemctl("stop", "web")
    assert agent.invoke("change_revert", change_id=change_id)["status"] == "succeeded"
    assert systemd.show("web", "ActiveState") == "active"


@pytest.mark.parametrize(("before", "operation"), [("exited", "start"), ("running", "pause"), ("exited", "stop")])
def test_a_container_returns_to_the_state_that_it_had(agent, engine, worker, before, operation):
    engine.states["web"] = before

    reverted = agent.invoke("change_revert", change_id=container(agent, operation))

    assert (reverted["status"], engine.states["web"]) == ("succeeded", before)


def test_a_restart_and_a_failure_are_recorded_without_an_undo(agent, engine):
    preview = preview_of(agent, "remote_docker", target="web-1", operation="restart", container="web")
    restart = container(agent, "restart")
    agent.refusal("remote_docker", target="web-1", operation="stop", container="misspelt")
    agent.invoke("remote_docker", target="web-1", operation="ps")

    assert (preview.parts[0].text.endswith("A restart has no undo of its own."), preview.revertible) == (True, False)
    assert [(each["summary"], each["revertible"]) for each in agent.invoke("recent_changes")["records"]] == [
        ("Stop of the container misspelt on web-1 (failed)", False),
        ("Restart of the container web on web-1", False),
    ]
    assert "cannot be undone" in agent.refusal("change_revert", change_id=restart).message


def test_a_revert_obeys_the_nodes_gate(agent, node, engine):
    change_id = container(agent, "stop")
    node.allow_mutations = False
    node.save()

    assert agent.refusal("change_revert", change_id=change_id).kind == "forbidden"
    assert engine.states["web"] == "exited"


def test_a_kill_names_the_process(agent):
    with subprocess.Popen(["sleep", "600"]) as process:
        try:
            killed = change_by(
                agent, "remote_processes", target="web-1", operation="kill", pid=process.pid, confirm=True
            )
        finally:
            process.kill()

    change = agent.invoke("change_get", change_id=killed)
    assert (change["kind"], change["diff"].endswith("sleep 600")) == ("process", True)


@pytest.mark.slow
def test_a_service_whose_status_hangs_is_restarted_all_the_same(agent, box, monkeypatch, request):
    monkeypatch.setattr("actions.remote.services.LOOK_SECONDS", 1)
    service = stand_ins.install(box.programs, "service", '[ "$2" != status ] || exec sleep 60')
    request.addfinalizer(service.unlink)
    stand_ins.install(box.programs, "systemctl", "echo offline; exit 1")
    request.addfinalizer(lambda: stand_ins.install(box.programs, "systemctl", "exit 1"))

    change_id = change_by(agent, "remote_services", target="web-1", operation="restart", service="web")

    change = agent.invoke("change_get", change_id=change_id)
    assert "web restart" in stand_ins.calls(box.programs, "service")
    assert (change["status"], change["diff"]) == ("succeeded", " web: unknown")
