import os
import re
import secrets
import signal
import subprocess
from dataclasses import replace

import pytest

from stardust_mcp.protocol.failures import Failed, Forbidden, InvalidParams
from stardust_mcp.remote.processes import parse_table, table_script
from stardust_mcp.remote.shell import join, sh
from tests.support import stand_ins


@pytest.fixture
def victim():
    tag = f"Tag[{secrets.token_hex(4)}].*"
    with subprocess.Popen(["sh", "-c", "read _", f"{tag} hunter2-correct-horse"], stdin=subprocess.PIPE) as process:
        process.tag = tag
        yield process


def test_a_filter_is_literal_and_ignores_case(call, userland, victim):
    (row,) = call("processes", userland, operation="list", filter=victim.tag.upper()).data["processes"]
    assert (row["pid"], row["user"][:7]) == (victim.pid, userland.user[:7])
    assert re.fullmatch(r"0[0-2]:[0-5]\d", row["elapsed"])
    assert victim.tag in row["command"]


@pytest.mark.parametrize("sort", ["cpu", "mem"])
def test_the_busiest_come_first(call, userland, sort):
    rows = call("processes", userland, operation="list", sort=sort, limit=3).data["processes"]
    figures = [row[f"{sort}Percent"] for row in rows]
    assert figures == sorted(figures, reverse=True)
    assert len(figures) == 3
    assert figures[0] > 0


def test_a_filter_cannot_guess_a_secret(call, box, victim, masking):
    def found(guess):
        return call("processes", box, via=masking, operation="list", filter=f"{victim.tag} {guess}").data["processes"]

    assert found("hunter") == []
    assert len(found("***")) == 1


def test_kill_signals_the_process_and_says_what_it_was(call, userland, victim):
    data = call("processes", userland, operation="kill", pid=victim.pid, signal="sigkill", confirm=True).data
    assert (data["pid"], data["signal"], data["killed"]) == (victim.pid, "KILL", True)
    assert victim.tag in data["identity"]
    assert victim.wait(30) == -signal.SIGKILL


@pytest.mark.parametrize("arguments", [{}, {"confirm": "false"}, {"confirm": True, "signal": "TERM; id"}])
def test_kill_needs_confirmation_and_a_real_signal(call, box, victim, arguments):
    with pytest.raises(InvalidParams):
        call("processes", box, operation="kill", pid=victim.pid, **arguments)
    assert victim.poll() is None


@pytest.mark.parametrize("pid", [1, 0, -1, -500, 2**32 - 1])
def test_some_pids_are_refused_before_any_connection(call, box, pid):
    with pytest.raises((Forbidden, InvalidParams), match="PID"):
        call("processes", box, via=None, operation="kill", pid=pid, confirm=True)


def test_a_kill_that_failed_is_a_failure(call, box, victim, programs):
    with pytest.raises(Failed, match="No such process"):
        call("processes", box, operation="kill", pid=2**31 - 1, confirm=True)  # above any pid_max
    stand_ins.sudo(programs, wants_password=True)
    with pytest.raises(Failed, match="NOPASSWD"):
        call("processes", replace(box, sudo=True), operation="kill", pid=victim.pid, confirm=True)


def test_a_process_that_outlives_its_signal_is_not_called_killed(call, userland, victim):
    result = call("processes", userland, operation="kill", pid=victim.pid, signal="CONT", confirm=True)
    assert (result.data["killed"], "still running" in result.summary) == (False, True)


def test_a_process_that_takes_a_moment_to_end_is_waited_for(call, box):
    script = "trap 'sleep 0.3; exit' TERM; echo; while :; do sleep 0.05; done"
    with subprocess.Popen(["sh", "-c", script], stdout=subprocess.PIPE) as slow:
        slow.stdout.readline()
        assert call("processes", box, operation="kill", pid=slow.pid, confirm=True).data["killed"]
        assert slow.poll() is not None


def test_a_listing_leaves_out_its_own_processes(connector, anywhere):
    done = connector.run(anywhere, join(sh("echo $$"), table_script("args")), timeout=30, max_bytes=1 << 24)
    shell, *rows = done.stdout.text.split("\n")
    listed = {process.pid for process in parse_table(rows)}
    assert (os.getpid() in listed, int(shell) in listed) == (True, False)
