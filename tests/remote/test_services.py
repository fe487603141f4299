import shlex
from dataclasses import replace

import pytest

from stardust_mcp.protocol.failures import Failed, InvalidParams
from tests.support import stand_ins
from tests.support.processes import alive
from tests.support.programs import eventually
from tests.support.sshd import Sshd
from tests.support.systemd import RESTARTS_AT_ONCE


def states(result):
    return {row["name"]: (row["active"], row["sub"]) for row in result.data["services"]}


@pytest.fixture
def systemd(systemd, programs):
    systemd.install(programs)
    return systemd


def test_systemd_reports_each_unit(call, box, systemd):
    systemd.add_running("web@1")
    systemd.add_failed("db")
    result = call("services", box, operation="status", services=["web@1", "db", "x"])
    assert result.data["runner"] == "systemctl"
    assert states(result) == {
        "web@1": ("active", "running"),
        "db": ("failed", "failed"),
        "x": ("inactive", "not-found"),
    }


def test_the_default_list_is_the_targets_else_the_usual_one(call, box, systemd):
    assert [*states(call("services", box, operation="status"))] == ["ssh", "sshd", "docker", "cron", "nginx"]
    assert [*states(call("services", replace(box, services=("db",)), operation="status"))] == ["db"]


def test_each_action_reaches_systemd(call, box, systemd, tmp_path):
    systemd.add("db", "ExecStart=sleep infinity", f"ExecReload=touch {tmp_path}/reloaded")
    processes = []
    for action in ("start", "reload", "restart", "stop"):
        result = call("services", box, operation=action, service="db")
        assert result.data == {"service": "db", "action": action, "output": ""}
        processes.append(systemd.show("db", "MainPID"))
    started, reloaded, restarted, stopped = processes
    assert "0" == stopped != restarted != reloaded == started != "0"
    assert (tmp_path / "reloaded").exists()


@pytest.mark.parametrize("action", ["start", "restart"])
def test_a_unit_that_reached_its_start_limit_is_started(call, box, systemd, tmp_path, action):
    systemd.add("db", f"ExecStart=sh -c 'test -e {tmp_path}/mended && exec sleep infinity'", *RESTARTS_AT_ONCE)
    systemd.systemctl("start", "db")
    eventually(lambda: systemd.show("db", "ActiveState") == "failed")
    (tmp_path / "mended").touch()

    call("services", box, operation=action, service="db")

    assert systemd.show("db", "SubState") == "running"


def test_a_unit_that_fails_is_run_once(call, box, systemd, tmp_path):
    systemd.add("job", "Type=oneshot", f"ExecStart=sh -c 'echo ran >>{tmp_path}/runs; false'")
    for runs in (1, 2):
        with pytest.raises(Failed, match=r"job\.service failed"):
            call("services", box, operation="start", service="job")
        assert (tmp_path / "runs").read_text() == "ran\n" * runs


def test_sudo_gets_the_words_that_a_person_would_type(call, box, systemd, programs):
    systemd.add_running("db")
    stand_ins.sudo(programs, wants_password=False)
    call("services", replace(box, sudo=True), operation="restart", service="db")
    assert stand_ins.calls(programs, "sudo") == ["-n systemctl restart db"]


def test_a_sudo_that_wants_a_password_fails_with_a_hint(call, box, systemd, programs):
    systemd.add_failed("db")
    stand_ins.sudo(programs, wants_password=True)
    with pytest.raises(Failed, match="NOPASSWD"):
        call("services", replace(box, sudo=True), operation="start", service="db")
    assert not [words for words in stand_ins.calls(programs, "sudo") if "reset-failed" in words]


def test_a_user_who_cannot_reach_systemd_is_told_unknown(call, systemd, tmp_path):
    # In systemd's namespace the system's own systemctl finds a machine that systemd booted, and no bus.
    login = stand_ins.install(tmp_path, "login", f'exec {shlex.join(systemd.enter)} sh "$@"')
    with Sshd(tmp_path / "sshd", shell=login) as sshd:
        result = call("services", sshd.target(), operation="status", service="db")
    assert (result.data["runner"], states(result)) == ("systemctl", {"db": ("unknown", "unknown")})
    assert "Failed to connect to" in result.summary


def test_a_warning_from_sudo_is_not_a_refusal(call, box, programs):
    stand_ins.sysvinit(programs, "web")
    stand_ins.install(programs / "init.d", "dead", "exit 1")
    stand_ins.install(programs, "sudo", 'echo "sudo: unable to resolve host box: Try again" >&2; shift; exec "$@"')
    result = call("services", replace(box, sudo=True), operation="status", services=["web", "dead"])
    assert states(result) == {"web": ("inactive", "dead"), "dead": ("failed", "dead")}
    stand_ins.sudo(programs, wants_password=True)
    with pytest.raises(Failed, match="NOPASSWD"):
        call("services", replace(box, sudo=True), operation="status", service="web")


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
    stand_ins.install(programs, "systemctl", "exit 1")
    for operation in ("status", "restart"):
        with pytest.raises(InvalidParams, match="Invalid service name"):
            call("services", box, operation=operation, service=name)
    assert stand_ins.calls(programs, "systemctl") == []
