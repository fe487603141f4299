"""What a time-out or a cancel ends, and what it says of the rest."""

import os
import signal
import subprocess
import threading
from contextlib import suppress

import pytest

from stardust_mcp.protocol.failures import Failed
from stardust_mcp.remote import killing
from stardust_mcp.remote.connector import Connector
from stardust_mcp.remote.shell import Script
from tests.support import stand_ins
from tests.support.processes import alive
from tests.support.programs import eventually, require

as_root = pytest.mark.skipif(os.getuid() != 0, reason="only root can start another user's process")


@pytest.fixture
def cancel(connector, tmp_path):
    """Cancels a command once it has started `$sleeper`. Returns the result, and the sleeper's pid."""
    sleeper, pids = "sh -c 'echo $$; exec sleep 60'", []

    def cancel(target, command):
        event = threading.Event()

        class Sink:
            def write(self, chunk):
                pids.extend(map(int, chunk.split()))
                event.set()

        script = Script.raw(command.replace("$sleeper", sleeper))
        return Connector(connector.options, cancel=event).run(target, script, timeout=30, stdout=Sink()), pids[0]

    yield cancel
    for pid in filter(alive, pids):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


@pytest.fixture
def unprivileged(programs):
    """The login cannot signal what `sudo` starts: it lacks CAP_KILL, and sudo changes to another user."""
    setpriv = require("setpriv")
    stand_ins.install(programs, "sh", f'exec {setpriv} --bounding-set=-kill /bin/sh "$@"')

    def allow(commands):
        refusal = f'case $2 in {commands}) ;; *) echo "sudo: a password is required" >&2; exit 1 ;; esac'
        stand_ins.install(programs, "sudo", f'{refusal}\nshift; PATH=/usr/bin:/bin exec {setpriv} --reuid=65534 "$@"')

    return allow


@pytest.mark.parametrize(
    "command",
    [
        "/usr/bin/timeout 60 $sleeper; true",
        "setsid $sleeper & wait",
        "(/usr/bin/timeout 60 $sleeper &); sleep 60",
    ],
    ids=["group", "session", "orphaned group"],
)
def test_descendants_in_other_groups_are_dead_when_the_call_returns(cancel, anywhere, command):
    done, pid = cancel(anywhere, command)
    assert not alive(pid)
    assert (done.cancelled, done.survivors, done.kill_outcome) == (True, (), "was killed")


@as_root
def test_a_command_under_su_is_killed(cancel, box):
    done, pid = cancel(box, f"{require('su')} -s /bin/sh -c 'echo $$; exec sleep 60' nobody")
    assert (alive(pid), done.survivors) == (False, ())


def test_another_command_on_the_node_is_left_alone(cancel, anywhere):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        cancel(anywhere, "$sleeper")
        assert bystander.poll() is None


def test_a_daemon_is_left_running_and_named(cancel, anywhere):
    daemon = "pid=$(setsid sh -c 'echo $$; exec sleep 60 >/dev/null' 2>/dev/null &)"
    done, pid = cancel(anywhere, f"{daemon}; echo $pid; sleep 60")
    assert alive(pid)
    assert [survivor.split()[0] for survivor in done.survivors] == [str(pid)]


@as_root
def test_what_sudo_started_is_killed_through_sudo(cancel, box, unprivileged):
    unprivileged("sh | kill")
    done, pid = cancel(box, "sudo -n $sleeper")
    assert (alive(pid), done.survivors) == (False, ())


@as_root
@pytest.mark.slow
def test_what_cannot_be_killed_is_named(cancel, box, unprivileged):
    unprivileged("sh")
    done, pid = cancel(box, "sudo -n $sleeper")
    assert alive(pid)
    with pytest.raises(Failed, match=rf"Still running: {pid} \(sleep\)"):
        done.check("wait")


def test_sudo_is_not_tried_without_need(cancel, box, programs):
    stand_ins.sudo(programs, wants_password=True)
    cancel(box, "$sleeper")
    assert stand_ins.calls(programs, "sudo") == []


def test_a_node_that_cannot_look_kills_the_group_and_confirms_nothing(cancel, box, programs):
    stand_ins.install(programs, "awk", "exit 127")
    done, pid = cancel(box, "$sleeper")
    assert done.survivors is None
    assert "may still be running" in done.kill_outcome
    eventually(lambda: not alive(pid), 10)


def test_without_proc_the_processes_are_found_with_ps(cancel, box, monkeypatch):
    monkeypatch.setattr(killing, "KILL_ALL", Script.raw(killing.KILL_ALL.text.replace("/proc/", "/no-proc/")))
    done, pid = cancel(box, "/usr/bin/timeout 60 $sleeper; true")
    assert (alive(pid), done.survivors) == (False, ())


def test_a_process_that_ends_while_it_is_looked_at_does_not_stop_the_kill(cancel, anywhere, monkeypatch):
    """Its file in /proc opens and then cannot be read, as a folder does."""
    unreadable = killing.KILL_ALL.text.replace("/proc/[0-9]*/stat", "/proc/self /proc/[0-9]*/stat")
    monkeypatch.setattr(killing, "KILL_ALL", Script.raw(unreadable))
    done, pid = cancel(anywhere, "setsid $sleeper & wait")
    assert (alive(pid), done.survivors) == (False, ())


def test_a_process_with_a_line_break_in_its_name_is_killed(cancel, box, tmp_path):
    (tmp_path / "a) 1\nb) Z 1").symlink_to(require("dash"))
    done, pid = cancel(box, f"setsid {tmp_path}/a*1 -c 'echo $$; sleep 60; true' & wait")
    assert (alive(pid), done.survivors) == (False, ())
