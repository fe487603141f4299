import hashlib
import io
import os
import random
import signal
import subprocess
import sys
import threading
import tracemalloc

import pytest

from stardust_mcp.protocol.failures import Failed
from stardust_mcp.remote.connector import Connector
from stardust_mcp.remote.shell import Script, sh
from tests.remote.conftest import LOCAL
from tests.support.processes import alive
from tests.support.programs import eventually, require
from tests.support.sshd import Sshd


def test_streams_and_exit_code_are_the_scripts_own(connector, anywhere):
    done = connector.run(anywhere, sh("printf out; printf err >&2; exit 255"), timeout=30)
    assert (done.exit_code, done.stdout.text, done.stderr.text, done.lost) == (255, "out", "err", False)


@pytest.mark.parametrize("command", ["echo 'open", "}", "if", "exec false", "set -e; false; echo on"])
def test_a_broken_script_fails_without_breaking_the_wrapper(connector, box, command):
    done = connector.run(box, Script.raw(command), timeout=30)
    assert done.exit_code in (1, 2)
    assert done.stdout.text == ""


def test_a_script_that_reads_stdin_gets_nothing(connector, anywhere):
    assert connector.run(anywhere, sh("cat; wait; echo done"), timeout=30).stdout.text == "done\n"


def test_a_script_can_be_interrupted_like_any_foreground_program(connector, box):
    assert connector.run(box, sh("sh -c 'kill -s INT $$; echo ignored'; true"), timeout=30).stdout.text == ""


def test_a_script_is_in_no_argument_list(connector, box):
    done = connector.run(box, sh("ps -A -ww -o args # carried-secret"), timeout=30, max_bytes=1 << 22)
    assert "sh -s" in done.stdout.text
    assert "carried-secret" not in done.stdout.text


def test_a_time_out_kills_the_whole_script_and_keeps_its_output(connector, anywhere, tmp_path):
    connector.run(anywhere, sh("true"), timeout=30)
    done = connector.run(anywhere, sh("sleep 60 & echo $!; wait; touch @m@", m=str(tmp_path / "marker")), timeout=4)
    assert (done.timed_out, done.exit_code, done.lost) == (True, None, False)
    eventually(lambda: not alive(done.stdout.text), 10)
    assert not (tmp_path / "marker").exists()


def test_cancelling_kills_a_script_that_is_not_reading_its_input(connector, box):
    cancel = threading.Event()
    done = Connector(connector.options, cancel=cancel).run(
        box,
        sh("sleep 60 & echo $!; wait"),
        timeout=30,
        stdin=io.BytesIO(bytes(20 << 20)),
        on_progress=lambda so_far: cancel.set(),
    )
    assert (done.cancelled, done.timed_out) == (True, False)
    eventually(lambda: not alive(done.stdout.text), 10)


def test_a_script_never_starts_once_cancelled(connector, box, tmp_path):
    cancel = threading.Event()
    cancellable = Connector(connector.options, cancel=cancel)
    script = sh("touch @m@", m=str(tmp_path / "marker"))
    assert cancellable.run(box, script, timeout=30, on_start=cancel.set).cancelled
    assert cancellable.run(box, script, timeout=30).cancelled
    assert not (tmp_path / "marker").exists()


def test_nothing_runs_when_on_start_raises(connector, box, tmp_path):
    with pytest.raises(ZeroDivisionError):
        connector.run(box, sh("touch @m@", m=str(tmp_path / "marker")), timeout=30, on_start=lambda: 1 / 0)
    assert not connector.run(box, sh("test -e @m@", m=str(tmp_path / "marker")), timeout=30).ok


@pytest.mark.slow
def test_the_script_dies_with_a_caller_that_is_killed(connector, box, tmp_path):
    program = f"""
from pathlib import PosixPath
from stardust_mcp.remote.connector import *
from stardust_mcp.remote.shell import Script
from stardust_mcp.remote.target import Target
target = Target(id="a", name="a", host="127.0.0.1", port={box.port}, user={box.user!r},
                identity_file={box.identity_file!r}, host_keys={box.host_keys!r})
Connector({connector.options!r}).run(target, Script("sleep 60 & echo $! >{tmp_path}/pid; wait"), timeout=60)"""
    caller = subprocess.Popen([sys.executable, "-c", program])
    pid = eventually(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
    caller.kill()
    caller.wait()
    eventually(lambda: not alive(pid), 10)


def test_a_daemon_outlives_the_call_and_may_go_on_printing(connector, anywhere, tmp_path):
    daemon = "until [ -e go ]; do sleep 0.05; done; for i in 1 2 3 4; do echo a; echo b >&2; sleep 0.02; done; touch ok"
    script = sh("cd @d@; @nohup@ sh -c @daemon@ &", d=str(tmp_path), nohup=require("nohup"), daemon=daemon)
    done = connector.run(anywhere, script, timeout=30)
    (tmp_path / "go").touch()
    assert done.ok
    eventually((tmp_path / "ok").exists, 10)


def test_daemons_do_not_use_up_the_shared_connection(connector, sshd, box):
    connector.run(box, sh("true"), timeout=30)
    logins = sshd.logins()
    pids = [int(connector.run(box, sh("nohup sleep 60 & echo $!"), timeout=30).stdout.text) for _ in range(12)]
    assert all(map(alive, pids))
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    assert sshd.logins() == logins


def test_bytes_stream_in_and_out_unchanged(connector, anywhere):
    data = random.Random(1).randbytes(3 << 20) + b"\x1e"
    sink = io.BytesIO()
    assert connector.run(anywhere, sh("cat"), timeout=60, stdin=io.BytesIO(data), stdout=sink).ok
    assert hashlib.sha256(sink.getvalue()).digest() == hashlib.sha256(data).digest()


def test_input_that_the_script_ignores_is_never_run(connector, anywhere, tmp_path):
    data = io.BytesIO(f"touch {tmp_path}/marker\n".encode() * 50000)
    assert connector.run(anywhere, sh("echo fine"), timeout=30, stdin=data).stdout.text == "fine\n"
    assert not (tmp_path / "marker").exists()


def test_input_may_be_a_pipe(connector, box):
    with subprocess.Popen(["echo", "piped"], stdout=subprocess.PIPE) as source:
        assert connector.run(box, sh("cat"), timeout=30, stdin=source.stdout).stdout.text == "piped\n"


def test_a_full_disk_on_our_side_ends_the_call(connector, box):
    with open("/dev/full", "wb", buffering=0) as full, pytest.raises(Failed, match="No space left"):  # noqa: PTH123
        connector.run(box, sh("yes"), timeout=30, stdout=full)


def test_endless_output_is_read_in_bounded_memory(connector):
    tracemalloc.start()
    try:
        done = connector.run(LOCAL, sh("yes | head -c 100000000"), timeout=120, max_bytes=1024)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (done.stdout.text, done.stdout.total_bytes, done.stdout.truncated) == ("y\n" * 512, 100_000_000, True)
    assert peak < 8 << 20


def test_a_chatty_login_shell_that_is_not_posix_makes_no_difference(fresh, tmp_path):
    with Sshd(tmp_path / "sshd", shell=require("tcsh")) as server:
        (server.home / ".tcshrc").write_text("echo Welcome; echo Beware > /dev/stderr\n")
        done = fresh().run(server.target(), sh("x=$((1 + 1)); printf '%s\\345\\0' $x"), timeout=30)
    assert (done.stdout.text, done.stdout.total_bytes, done.stderr.text) == ("2\ufffd\ufffd", 3, "")


def test_bash_as_sh_works_too(connector, box, programs):
    (programs / "sh").symlink_to(require("bash"))
    done = connector.run(box, sh('cat; echo "${BASH_VERSION:+bash}"'), timeout=30, stdin=io.BytesIO(b"in "))
    assert (done.stdout.text, done.stderr.text) == ("in bash\n", "")
    assert connector.run(box, sh("echo plain"), timeout=30).stderr.text == ""


def test_a_local_script_does_not_see_the_platforms_secrets(connector, monkeypatch):
    monkeypatch.setenv("STARDUST_SECRET_KEY", "a")
    monkeypatch.setenv("DATABASE_URL", "b")
    monkeypatch.setenv("ORDINARY", "c")
    assert connector.run(LOCAL, sh("echo $STARDUST_SECRET_KEY$DATABASE_URL$ORDINARY"), timeout=30).stdout.text == "c\n"
