from dataclasses import replace

import pytest

from stardust_mcp.protocol.failures import Failed
from stardust_mcp.remote.probe import probe
from tests.support.programs import eventually


@pytest.fixture
def container(vm):
    vm.run("docker run --detach --init --name app busybox sh -c 'echo one; sleep 1; echo two >&2; sleep 9999'")


def test_each_action_works_under_the_manuals_rules(call, deploy, container):
    after = {"pause": "paused", "unpause": "running", "restart": "running", "stop": "exited", "start": "running"}
    for action, state in after.items():
        call("docker", deploy, operation=action, container="app")
        (row,) = call("docker", deploy, operation="ps").data["containers"]
        assert (row["name"], row["image"], row["state"]) == ("app", "busybox", state)


def test_a_log_holds_both_streams_and_no_warning_of_sudos(call, vm, deploy, container):
    with vm.changed("hostname nameless", undo="hostname vm"):
        assert "unable to resolve host" in vm.run("sudo true 2>&1")
        for options, output in [({}, "one\ntwo\n"), ({"grep": "tw", "since": "1h"}, "two\n")]:
            assert call("docker", deploy, operation="logs", container="app", **options).data["output"] == output
        assert call("docker", deploy, operation="stop", container="app").data["output"] == "app"
    with pytest.raises(Failed, match="No such container"):
        call("docker", deploy, operation="logs", container="none")


def test_a_user_without_access_is_told_so(call, deploy):
    result = call("docker", replace(deploy, sudo=False), operation="ps")
    assert (result.ok, "permission denied" in result.summary) == (False, True)


@pytest.mark.parametrize("user", ["root", "deploy"])
def test_a_node_whose_dockerd_hangs_is_read_and_keeps_no_client_waiting(connector, vm, container, user):
    target, signal = vm.target(user, sudo=True), "systemctl kill --kill-whom=main docker --signal"
    with vm.changed(f"{signal} STOP", undo=f"{signal} CONT"):
        metrics = probe(connector, target, timeout=60).metrics
        assert vm.run("pgrep -x docker || true") == ""
    assert (metrics["docker"]["available"], metrics["docker"]["running"]) == (None, None)
    assert metrics["memory"]["totalBytes"] > 0
    eventually(lambda: probe(connector, target, timeout=60).metrics["docker"]["running"] == 1, timeout=300)
