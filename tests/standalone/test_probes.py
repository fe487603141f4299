import json
import threading
import time
from types import SimpleNamespace

import pytest

from stardust_mcp.protocol.failures import Failed
from stardust_mcp.remote.config import parse_config
from stardust_mcp.remote.probe import Reading
from stardust_mcp.remote.target import Target
from stardust_mcp.standalone.prober import Prober
from stardust_mcp.standalone.statefile import read_states
from tests.protocol.hosts import notification, request, tool_call
from tests.standalone.pipes import status
from tests.support import stand_ins
from tests.support.processes import alive
from tests.support.programs import eventually

READING = Reading(1, {"hostname": "h"}, {"cpu": {}})


@pytest.fixture
def start(monkeypatch):
    """Starts a prober whose probes call `answer(target)`, to test when they happen."""
    probers = []

    def start(answer, ids="a", **settings):
        monkeypatch.setattr("stardust_mcp.remote.probe.probe", lambda _, target, **options: answer(target))
        config = parse_config({"targets": [{"kind": "local", "id": id} for id in ids], **settings})
        probers.append(Prober(config, SimpleNamespace(connector=lambda cancel: None)))
        probers[-1].start()
        return probers[-1], config.targets

    yield start
    for prober in probers:
        prober.stop()


def test_an_offline_target_backs_off_to_eight_intervals(start):
    moments = []

    def fail(target):
        moments.append(time.monotonic())
        raise Failed("down")

    start(fail, probeIntervalMs=20)
    eventually(lambda: len(moments) >= 5)
    assert all(moments[n + 1] - moments[n] >= 0.02 * intervals for n, intervals in enumerate([2, 4, 8, 8]))


def test_a_failed_probe_keeps_facts_drops_metrics_and_is_forgotten_on_recovery(start):
    answers = [READING, None, None, READING]  # None makes the probe crash
    prober, (target,) = start(lambda _: answers.pop(0) or 1 / 0, enabled=False)
    seen = []
    for _ in range(4):
        prober.refresh([target], threading.Event())
        state = prober.state(target)
        seen.append((state.status, state.consecutive_failures, bool(state.facts), bool(state.metrics)))
    assert seen == [("online", 0, True, True), *[("offline", n, True, False) for n in (1, 2)], seen[0]]


def test_only_so_many_probes_run_at_once(start):
    release, begun = threading.Event(), []
    prober, targets = start(lambda t: begun.append(t) or (release.wait() and READING), "abc", maxConcurrentProbes=2)
    eventually(lambda: len(begun) >= 2)
    statuses = [prober.state(target).status for target in targets]
    release.set()
    assert statuses == ["probing", "probing", "unknown"]
    eventually(lambda: all(prober.state(target).status == "online" for target in targets))


@pytest.mark.parametrize("settings", [{"enabled": False}, {"probeOnStart": False, "probeIntervalMs": 600_000}])
def test_without_background_probes_only_what_is_asked_for_is_probed(start, settings):
    probed = []
    prober, targets = start(lambda target: probed.append(target.id) or READING, "ab", **settings)
    prober.refresh(targets[1:], threading.Event())
    assert probed == ["b"]


def test_a_disabled_target_is_never_probed(start):
    prober, targets = start(lambda _: READING, targets=[{"kind": "local", "enabled": False}])
    prober.refresh(targets, threading.Event())
    assert (prober.state(targets[0]).status, prober.state(targets[0]).error) == ("unknown", "localhost is disabled.")


def test_a_stuck_probe_delays_neither_requests_nor_the_exit(launch, tmp_path):
    pid = tmp_path / "pid"
    wsl = str(stand_ins.install(tmp_path, "wsl.exe", f"echo $$ >{pid}; exec sleep 600"))
    with launch({"wsl": {"executable": wsl}, "targets": [{"kind": "wsl", "distro": "U", "channel": "wsl"}]}) as program:
        assert "result" in program.ask(request("initialize"))
        eventually(lambda: pid.exists() and pid.read_text())
        assert status(program)["totals"]["probing"] == 1
        program.send(tool_call("remote_status", 2, refresh=True))
        assert program.ask(request("ping", 3))["id"] == 3
        assert program.finish(notification("notifications/cancelled", requestId=2)) == []
    assert not alive(pid.read_text())


def state_file(folder, age=30, **changes):
    row = {"id": "here", "status": "online", "latencyMs": 7, "facts": {"hostname": "from the file"}}
    content = {"schema": 1, "generatedAt": round((time.time() - age) * 1000), "targets": [row], **changes}
    (folder / "state.json").write_text(json.dumps(content))
    return folder / "state.json"


def test_a_fresh_state_file_gives_the_first_figures_and_is_never_written(launch, tmp_path):
    path = state_file(tmp_path)
    before = path.read_bytes()
    config = {"enabled": False, "collectDocker": False, "collectServices": False, "stateFile": str(path)}
    with launch({**config, "targets": [{"kind": "local", "id": "here"}]}) as program:
        (first,) = status(program)["targets"]
        (probed,) = status(program, refresh=True)["targets"]
    assert (first["status"], first["facts"], first["staleMs"] >= 30_000) == (
        "online",
        {"hostname": "from the file"},
        True,
    )
    assert (probed["status"], probed["facts"]["hostname"] != "from the file") == ("online", True)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "changes",
    [{"age": 600}, {"schema": 2}, {"generatedAt": None}, {"targets": [7, {"id": []}, {"id": "here", "status": {}}]}],
)
def test_a_stale_or_strange_state_file_is_ignored(tmp_path, changes):
    targets = [Target(id="here", name="here")]
    assert list(read_states(state_file(tmp_path), targets)) == ["here"]
    assert read_states(state_file(tmp_path, **changes), targets) == {}
