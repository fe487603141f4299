from dataclasses import replace

import pytest

from stardust_mcp.protocol.failures import Failed, InvalidParams
from tests.support import stand_ins
from tests.support.processes import alive


def states(result):
    return {row["name"]: (row["active"], row["sub"]) for row in result.data["services"]}


def test_systemd_reports_each_unit(call, box, programs):
    stand_ins.systemd(programs, {"web@1": "active", "db": "failed"})
    result = call("services", box, operation="status", services=["web@1", "db", "x"])
    assert result.data["runner"] == "systemctl"
    assert states(result) == {
        "web@1": ("active", "running"),
        "db": ("failed", "failed"),
        "x": ("inactive", "not-found"),
    }


def test_the_default_list_is_the_targets_else_the_usual_one(call, box, programs):
    stand_ins.systemd(programs, {})
    assert [*states(call("services", box, operation="status"))] == ["ssh", "sshd", "docker", "cron", "nginx"]
    assert [*states(call("services", replace(box, services=("db",)), operation="status"))] == ["db"]


@pytest.mark.parametrize("action", ["start", "stop", "restart", "reload"])
def test_each_action_goes_through_sudo_when_the_target_says_so(call, box, programs, action):
    stand_ins.systemd(programs, {"db": "failed"})
    stand_ins.sudo(programs, wants_password=False)
    result = call("services", replace(box, sudo=True), operation=action, service="db")
    assert result.data == {"service": "db", "action": action, "output": ""}
    assert stand_ins.calls(programs, "sudo") == [f"-n systemctl --no-ask-password {action} -- db"]


def test_a_sudo_that_wants_a_password_fails_with_a_hint(call, box, programs):
    stand_ins.systemd(programs, {"db": "active"})
    stand_ins.sudo(programs, wants_password=True)
    with pytest.raises(Failed, match="NOPASSWD"):
        call("services", replace(box, sudo=True), operation="stop", service="db")


def test_without_systemd_the_service_script_runs_a_real_daemon(call, box, programs):
    stand_ins.sysvinit(programs, "web")
    assert call("services", box, operation="start", service="web").data["output"] == "started"
    first = (programs / "init.d/web.pid").read_text()
    assert alive(first)
    result = call("services", box, operation="status", services=["web", "x"])
    assert result.data["runner"] == "sysvinit"
    assert states(result) == {"web": ("active", "running"), "x": ("inactive", "not-found")}
    with pytest.raises(Failed, match="cannot reload"):
        call("services", box, operation="reload", service="web")
    call("services", box, operation="restart", service="web")
    assert (programs / "init.d/web.pid").read_text() != first
    call("services", box, operation="stop", service="web")
    assert states(call("services", box, operation="status", service="web")) == {"web": ("inactive", "dead")}


@pytest.mark.parametrize("name", ["a;id", "--all", "../../bin/sh", "*"])
def test_a_name_that_is_not_one_never_reaches_the_node(call, box, programs, name):
    stand_ins.systemd(programs, {})
    for operation in ("status", "restart"):
        with pytest.raises(InvalidParams, match="Invalid service name"):
            call("services", box, operation=operation, service=name)
    assert stand_ins.calls(programs, "systemctl") == []
