"""What the seven tools have in common, and the three that are small: status, panel and exec."""

import time
from dataclasses import replace

import pytest

from stardust_mcp.protocol.failures import Failed, Forbidden, InvalidParams
from stardust_mcp.remote.target import Target, resolve
from stardust_mcp.remote.tools import PLATFORM_SPECS, SPECS, Status, TargetState, run_tool, select_target
from tests.remote.conftest import LOCAL, ListedFleet
from tests.support import stand_ins

TARGETS = [
    Target(id="1", name="Web", host="alpha"),
    Target(id="2", name="web-2", host="beta"),
    Target(id="3", name="db", host="gamma"),
]


def ask(name, fleet, **arguments):
    return run_tool(SPECS[name], SPECS[name].parameters.accept(arguments), fleet, None)


@pytest.fixture
def fleet():
    a_minute_ago = round(time.time() * 1000) - 60_000
    docker = {"docker": {"running": 3}}
    return ListedFleet(
        [
            TargetState(target=TARGETS[0], status=Status.ONLINE, last_probe_at=a_minute_ago, metrics=docker),
            TargetState(target=TARGETS[1], status=Status.OFFLINE, error="refused", metrics=docker),
            TargetState(target=TARGETS[2]),
        ],
        config_errors=("bad",),
        state_file="/state.json",
    )


@pytest.mark.parametrize("specs", [SPECS, PLATFORM_SPECS])
def test_there_are_seven_valid_schemas_and_two_read_only_tools(specs):
    for spec in specs.values():
        spec.parameters.check_schema()
    assert len(specs) == 7
    assert [name for name, spec in specs.items() if spec.tool().read_only] == ["remote_status", "remote_panel"]


def test_each_operation_needs_its_level():
    def needing(level):
        specs = PLATFORM_SPECS.values()
        return {f"{s.name[7:]} {op}".strip() for s in specs for op in s.effects if s.effect({"operation": op}) == level}

    assert needing("shell") == {"exec", "files upload", "files download"}
    assert needing("read") == {
        *("status", "panel", "files list", "files read"),
        *("docker ps", "docker logs", "services status", "processes list"),
    }


@pytest.mark.parametrize(("wanted", "found"), [(" WEB ", "1"), ("2", "2"), ("amm", "3")])
def test_an_exact_name_wins_and_then_a_unique_part(wanted, found):
    assert resolve(TARGETS, wanted).id == found


@pytest.mark.parametrize(
    ("wanted", "message"),
    [("we", r"2 targets: Web \(1\), web-2 \(2\)$"), ("zz", "no target matching.*db"), (" ", "required")],
)
def test_anything_else_is_refused_with_the_candidates(wanted, message):
    with pytest.raises(InvalidParams, match=message):
        resolve(TARGETS, wanted)


def test_on_the_platform_a_change_needs_the_exact_name():
    docker = PLATFORM_SPECS["remote_docker"]
    assert select_target(docker, {"target": "gam", "operation": "ps"}, TARGETS).name == "db"
    with pytest.raises(InvalidParams, match="exact id or name"):
        select_target(docker, {"target": "gam", "operation": "stop"}, TARGETS)


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        *(("docker", {"operation": op, "container": "a"}) for op in ("start", "stop", "restart", "pause", "unpause")),
        *(("services", {"operation": op, "service": "a"}) for op in ("start", "stop", "restart", "reload")),
        ("files", {"operation": "upload", "remotePath": "/a", "localPath": "a"}),
        ("processes", {"operation": "kill", "pid": 99, "confirm": True}),
    ],
)
def test_allow_mutations_refuses_every_typed_change(call, tool, arguments):
    with pytest.raises(Forbidden, match="allowMutations"):
        call(tool, replace(LOCAL, allow_mutations=False), via=None, **arguments)


def test_allow_mutations_leaves_exec_and_download_alone(call, tmp_path):
    frozen = replace(LOCAL, allow_mutations=False)
    assert call("exec", frozen, command="echo a >file").ok
    assert call("files", frozen, operation="download", remotePath=f"{tmp_path}/file", localPath="~/copy").ok


def test_a_disabled_target_is_refused(call):
    with pytest.raises(Failed, match="disabled"):
        call("exec", replace(LOCAL, enabled=False), command="true")


@pytest.mark.parametrize(("given", "seconds"), [({}, 42), ({"timeoutMs": 1}, 3), ({"timeoutMs": 10**9}, 600)])
def test_the_time_out_is_clamped(given, seconds):
    assert SPECS["remote_exec"].time_limit(given, 42) == seconds


def test_status_has_totals_errors_and_the_age_of_its_figures(fleet):
    result = ask("remote_status", fleet)
    totals = {"targets": 3, "online": 1, "offline": 1, "probing": 0, "unknown": 1, "dockerRunning": 3}
    assert (result.data["totals"], result.data["configErrors"]) == (totals, ["bad"])
    assert result.data["errors"] == [{"target": "2", "error": "refused"}]
    assert result.data["targets"][0]["staleMs"] >= 60_000
    assert "s old" in result.summary
    assert not fleet.refreshed


def test_status_refreshes_one_target(fleet):
    assert [row["id"] for row in ask("remote_status", fleet, target="db", refresh=True).data["targets"]] == ["3"]
    assert fleet.refreshed


def test_the_panel_reports_but_does_not_open(fleet):
    data = ask("remote_panel", fleet, action="status").data
    assert (data["stateFile"], data["exe"], data["totals"]["targets"], "url" in data) == ("/state.json", None, 3, False)
    assert ask("remote_panel", replace(fleet, panel_url="/fleet/"), action="status").data["url"] == "/fleet/"
    with pytest.raises(Failed, match="no panel launcher is available in this context"):
        ask("remote_panel", fleet, action="open")


def test_exec_reports_a_failing_command(call, box):
    result = call("exec", box, command="echo out; echo err >&2; exit 3")
    expected = {
        "target": "box",
        "channel": "ssh",
        "exitCode": 3,
        "timedOut": False,
        "stdout": "out\n",
        "stderr": "err\n",
    }
    assert not result.ok
    assert expected.items() <= result.data.items()


def test_exec_states_a_cut_with_the_full_size(call, box):
    result = call("exec", box, command="yes | head -c 5000", maxBytes=1)
    assert len(result.data["stdout"]) == 1024
    assert "stdout was cut to 1024 of 5000 bytes" in result.summary


def test_exec_falls_back_on_the_targets_own_time_out(call):
    result = call("exec", replace(LOCAL, timeout=3), command="yes")
    assert (result.ok, result.data["timedOut"], result.data["exitCode"]) == (False, True, None)
    assert "timed out after 3 s" in result.summary
    assert len(result.data["stdout"]) == 65536


@pytest.mark.parametrize(
    "said",
    [
        "sudo: a password is required",
        "sudo: no tty present and no askpass program specified",
        "sudo-rs: interactive authentication is required",
        "sudo: A terminal is required to authenticate",
    ],
)
def test_exec_explains_a_sudo_that_wants_a_password(call, box, programs, said):
    stand_ins.install(programs, "sudo", f"echo '{said}' >&2; exit 1")
    assert "NOPASSWD" in call("exec", box, command="sudo true").summary
