"""Cancellation, exits and bastions, against a real sshd."""

import signal
import subprocess
from pathlib import Path

import pytest

from tests.protocol.hosts import notification, request, tool_call
from tests.support.processes import alive
from tests.support.programs import eventually, free_port
from tests.support.sshd import Sshd


def start_a_long_command(program, folder):
    """Returns the pid of the command's own child."""
    pid = folder / "pid"
    program.send(tool_call("remote_exec", "long", target="box", command=f"sleep 600 & echo $! >{pid}; wait"))
    return int(eventually(lambda: pid.exists() and pid.read_text()))


def test_cancelling_kills_the_remote_command(launch, ssh_config, tmp_path):
    with launch(ssh_config) as program:
        pid = start_a_long_command(program, tmp_path)
        assert program.ask(request("ping", 2))["id"] == 2
        assert alive(pid)
        program.send(notification("notifications/cancelled", requestId="long"))
        eventually(lambda: not alive(pid))
        (reply,) = program.finish(tool_call("remote_exec", 3, target="box", command="true"))
    assert (reply["id"], reply["result"]["isError"]) == (3, False)


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_no_remote_command_outlives_the_server(number, launch, ssh_config, tmp_path):
    ssh_config["ssh"]["controlPersistSec"] = 1
    with launch(ssh_config) as program:
        pid = start_a_long_command(program, tmp_path)
        program.process.send_signal(number)
        program.process.wait()
        eventually(lambda: not alive(pid))


@pytest.mark.parametrize(
    "end", [lambda process: process.stdin.close(), subprocess.Popen.terminate], ids=["eof", "term"]
)
def test_an_exit_leaves_no_connection_and_no_file(end, launch, ssh_config, scratch):
    def masters():
        return scratch in subprocess.run(["ps", "-Aww", "-o", "args="], capture_output=True, text=True).stdout

    ssh_config["ssh"]["controlPersistSec"] = 600
    with launch(ssh_config) as program:
        program.ask(tool_call("remote_exec", target="box", command="true"))
        assert masters()
        end(program.process)
        program.process.wait()
    assert list(Path(scratch).iterdir()) == []
    eventually(lambda: not masters())


def test_an_alias_goes_through_its_bastion_and_a_failure_there_is_named(launch, sshd, tmp_path):
    closed = free_port()
    with Sshd(tmp_path / "bastion") as bastion:
        known_hosts = tmp_path / "known_hosts"
        known_hosts.write_text("".join(f"[127.0.0.1]:{each.port} {each.host_key}\n" for each in (sshd, bastion)))
        (tmp_path / "config").write_text(
            f"""Host gate\n Port {bastion.port}\n IdentityFile {bastion.identity_file}
Host shut\n Port {closed}
Host db\n ProxyJump gate
Host cut-off\n ProxyJump shut
Host *\n HostName 127.0.0.1\n Port {sshd.port}\n IdentityFile {sshd.identity_file}\n UserKnownHostsFile {known_hosts}"""
        )
        targets = [{"sshConfigHost": alias} for alias in ("db", "cut-off")]
        config = {"enabled": False, "ssh": {"commonFlags": ["-F", str(tmp_path / "config")]}, "targets": targets}
        with launch(config) as program:
            calls = [tool_call("remote_exec", target=name, command="true") for name in ("db", "cut-off")]
            reached, failed = (reply["result"] for reply in program.finish(*calls))
        assert (reached["isError"], bastion.logins()) == (False, 1)
    cause = f"at the jump host in its ssh config: ssh: connect to host 127.0.0.1 port {closed}: Connection refused"
    assert cause in failed["content"][0]["text"]
