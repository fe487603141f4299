import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from stardust_mcp.remote.connector import Unreachable
from stardust_mcp.remote.enrolment import check_connection, fetch_host_keys
from stardust_mcp.remote.shell import sh
from tests.support import stand_ins
from tests.support.programs import eventually, free_port
from tests.support.sshd import NO_SSH_CONFIG, Sshd, generate_key

TRUE = sh("true")


@pytest.fixture(scope="module")
def bastion(tmp_path_factory):
    with Sshd(tmp_path_factory.mktemp("bastion")) as server:
        yield server.target(id="gate", name="gate")


@pytest.fixture
def stranger(tmp_path):
    """A key pair that no server knows: its file, and its public half."""
    return str(tmp_path / "stranger"), generate_key(tmp_path / "stranger")


def refusal(connector, target, timeout=30):
    with pytest.raises(Unreachable) as caught:
        connector.run(target, TRUE, timeout=timeout)
    return caught.value


def test_calls_share_one_connection_until_it_is_closed(fresh, sshd, box):
    logins = sshd.logins()
    assert all(fresh().run(box, TRUE, timeout=30).ok for _ in range(3))
    assert sshd.logins() == logins + 1
    fresh().close_masters()
    assert fresh().run(box, TRUE, timeout=30).ok
    assert sshd.logins() == logins + 2


def test_a_new_pin_holds_at_once_despite_a_shared_connection(connector, box, stranger):
    assert connector.run(box, TRUE, timeout=30).ok
    failure = refusal(connector, replace(box, host_keys=(stranger[1],)))
    assert failure.stage == "host_key"
    assert "has changed" in failure.message
    assert "`stardust-mcp node trust box --replace`" in failure.message


def test_a_new_identity_holds_at_once_despite_a_shared_connection(connector, box, stranger):
    assert connector.run(box, TRUE, timeout=30).ok
    assert refusal(connector, replace(box, identity_file=stranger[0])).stage == "login"


def test_a_node_with_no_pin_is_refused_with_advice(connector, box):
    assert "`stardust-mcp node trust box`" in refusal(connector, replace(box, host_keys=())).message


def test_a_node_with_no_pin_that_is_down_is_unreachable(connector, box):
    failure = refusal(connector, replace(box, host_keys=(), port=free_port()))
    assert (failure.stage, "host key" in failure.message) == ("tcp", False)


def test_a_node_with_no_pin_is_not_logged_in_to_whatever_ssh_config_trusts(fresh, sshd):
    trusting = f"KnownHostsCommand=/bin/echo stardust-node {sshd.host_key}"
    logins = sshd.logins()
    refusal(fresh(ssh_flags=(*NO_SSH_CONFIG, "-o", trusting)), sshd.target(host_keys=()))
    assert sshd.logins() == logins


def test_without_pins_known_hosts_decides(fresh, sshd, tmp_path):
    known = tmp_path / "known_hosts"
    connector = fresh(ssh_flags=(*NO_SSH_CONFIG, "-o", f"UserKnownHostsFile={known}"))
    target = sshd.target(host_keys=None)
    assert refusal(connector, target).stage == "host_key"
    assert connector.run(replace(target, strict_host_key_checking=False), TRUE, timeout=30).ok
    known.write_text(f"[127.0.0.1]:{sshd.port} {sshd.host_key}\n")
    assert connector.run(target, TRUE, timeout=30).ok


def test_an_alias_takes_its_address_from_ssh_config(fresh, sshd, tmp_path):
    (tmp_path / "config").write_text(f"Host web\n HostName 127.0.0.1\n Port {sshd.port}\n RequestTTY force\n")
    target = sshd.target(ssh_config_host="web", port=None)
    assert fresh(ssh_flags=("-F", str(tmp_path / "config"))).run(target, sh("echo a"), timeout=30).stdout.text == "a\n"


@pytest.mark.parametrize("field", [{"host": "-oProxyCommand=id"}, {"host": "a;id"}, {"user": "-oX"}, {"user": "a`id`"}])
def test_no_host_or_user_can_become_an_option(fresh, box, tmp_path, field):
    program = stand_ins.install(tmp_path, "ssh", "exit 255")
    assert refusal(fresh(ssh_executable=str(program)), replace(box, **field)).stage == "name"
    assert stand_ins.calls(tmp_path, "ssh") == []


def test_a_missing_client_is_named(fresh, box, tmp_path):
    assert "cannot run" in refusal(fresh(ssh_executable=str(tmp_path / "none")), box).message


def test_a_deep_folder_with_odd_characters_still_shares_connections(fresh, sshd, bastion, tmp_path):
    connector = fresh(runtime_dir=tmp_path / ("it's 100% deep " * 8))
    logins = sshd.logins()
    assert all(connector.run(sshd.target(jump=bastion), TRUE, timeout=30).ok for _ in range(2))
    connector.close_masters()
    assert sshd.logins() == logins + 1


def test_quick_calls_get_through_while_every_session_is_taken(fresh, box, tmp_path):
    connector, started = fresh(max_sessions=1), threading.Event()
    wait = sh("until [ -e @go@ ]; do sleep 0.05; done", go=str(tmp_path / "go"))
    with ThreadPoolExecutor() as pool:
        long = pool.submit(connector.run, box, wait, timeout=60, on_start=started.set)
        assert started.wait(30)
        assert connector.run(box, sh("touch @go@", go=str(tmp_path / "go")), timeout=30).ok
        assert long.result().ok


def test_a_burst_that_sshd_sheds_still_runs_each_script_once(fresh, tmp_path):
    connector = fresh(connect_timeout=60)
    with Sshd(tmp_path / "sshd", config="MaxStartups 4") as server, ThreadPoolExecutor(14) as pool:
        scripts = [sh("echo @n@ >>ran; echo @n@", n=n) for n in range(14)]
        results = list(pool.map(lambda script: connector.run(server.target(), script, timeout=90), scripts))
    assert [(done.stdout.text, done.stderr.text) for done in results] == [(f"{n}\n", "") for n in range(14)]
    assert sorted(map(int, (server.home / "ran").read_text().split())) == list(range(14))


def test_a_frozen_sshd_costs_one_deadline_and_the_script_never_runs_late(fresh, tmp_path):
    with Sshd(tmp_path / "sshd") as server:
        assert fresh().run(server.target(), TRUE, timeout=30).ok
        server.signal(signal.SIGSTOP)
        with pytest.raises(Unreachable, match="timed out"):
            fresh().run(server.target(), sh("touch late"), timeout=0.5)
        server.signal(signal.SIGCONT)
        assert fresh().run(server.target(), sh("! test -e late"), timeout=30).ok


@pytest.mark.slow
def test_a_wedged_shared_connection_is_replaced_within_the_call(fresh, tmp_path):
    with Sshd(tmp_path / "sshd") as server:
        assert fresh().run(server.target(), TRUE, timeout=30).ok
        server.signal(signal.SIGSTOP, listener=False)
        assert fresh(connect_timeout=4).run(server.target(), TRUE, timeout=30).ok
        assert server.logins() == 2


def test_a_connection_that_breaks_midway_is_lost_and_not_retried(fresh, tmp_path):
    with Sshd(tmp_path / "sshd") as server, ThreadPoolExecutor() as pool:
        running = pool.submit(fresh().run, server.target(), sh("echo once >>ran; sleep 60"), timeout=60)
        eventually((server.home / "ran").exists)
        server.stop()
        server.start()
        assert (running.result().lost, running.result().exit_code) == (True, None)
        assert fresh().run(server.target(), sh("cat ran"), timeout=30).stdout.text == "once\n"


def test_a_port_that_never_answers_ends_at_the_deadline(connector, box):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert refusal(connector, replace(box, port=silent.getsockname()[1]), timeout=0.3).stage == "tcp"


def test_a_chain_of_jumps_reaches_the_node(fresh, box, bastion):
    target = replace(box, jump=replace(bastion, name="inner", jump=bastion))
    assert fresh().run(target, sh("echo $SSH_CONNECTION"), timeout=30).stdout.text.split()[3] == str(box.port)


@pytest.mark.parametrize("stage", ["tcp", "host_key", "login"])
def test_a_failure_behind_a_jump_names_its_hop(fresh, box, bastion, stranger, stage):
    fault = {
        "tcp": {"port": free_port()},
        "host_key": {"host_keys": stranger[1:]},
        "login": {"identity_file": stranger[0]},
    }
    at_jump = refusal(fresh(), replace(box, jump=replace(bastion, **fault[stage])))
    at_node = refusal(fresh(), replace(box, jump=bastion, **fault[stage]))
    assert (at_jump.stage, at_node.stage) == (stage, stage)
    assert at_jump.message.startswith("Cannot reach box: at jump host gate: ")
    assert at_node.message.startswith("Cannot reach box through gate: ")


def test_a_fetched_host_key_has_the_fingerprint_that_ssh_keygen_prints(connector, sshd, bastion):
    listed = subprocess.run(["ssh-keygen", "-lf", sshd.folder / "host_key.pub"], capture_output=True, text=True)
    logins = sshd.logins()
    for jump in (None, bastion):
        (key,) = fetch_host_keys(connector, sshd.target(host_keys=(), jump=jump))
        assert (key.line, key.fingerprint) == (sshd.host_key, listed.stdout.split()[1])
    assert sshd.logins() == logins


def test_host_keys_are_not_fetched_through_an_untrusted_jump(connector, box, bastion):
    with pytest.raises(Unreachable, match="node trust gate"):
        fetch_host_keys(connector, replace(box, jump=replace(bastion, host_keys=())))


def test_fetching_from_a_closed_port_names_the_stage(connector, box):
    with pytest.raises(Unreachable, match="Connection refused"):
        fetch_host_keys(connector, replace(box, port=free_port()))


def test_a_connection_test_names_the_stage_that_failed(connector, box, stranger, programs):
    stand_ins.sudo(programs, wants_password=True)
    faults = {
        None: {},
        "tcp": {"port": free_port()},
        "host_key": {"host_keys": stranger[1:]},
        "login": {"identity_file": stranger[0]},
        "sudo": {"sudo": True},
    }
    assert [check_connection(connector, replace(box, **fault)).failed_stage for fault in faults.values()] == [*faults]


def test_a_name_that_does_not_resolve_is_the_first_stage(fresh, box):
    # An IPv6 address cannot be an IPv4 one, which the resolver sees without asking any server.
    verdict = check_connection(fresh(ssh_flags=(*NO_SSH_CONFIG, "-4")), replace(box, host="::1"))
    assert verdict.failed_stage == "name"
