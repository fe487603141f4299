"""node_send_command, from the call through the worker to a real shell."""

import os
import signal

import pytest

from stardust_mcp.audit.models import Entry
from stardust_mcp.fleet.models import Command, Node
from tests.support import rows
from tests.support.agent import Agent
from tests.support.processes import alive
from tests.support.programs import eventually
from tests.support.server import Process
from tests.support.sshd import Sshd


@pytest.fixture(params=["local", "ssh"])
def node(request, db):
    return rows.local_node() if request.param == "local" else rows.ssh_node(request.getfixturevalue("sshd"))


def send(agent, node, command, **params):
    return agent.invoke("node_send_command", node_id=node.pk, command=command, **{"timeout": 60} | params)


def follow(agent, sent, timeout=60):
    return agent.invoke("node_get_command", command_id=sent["command_id"], timeout=timeout)


def test_a_command_runs_with_its_args(worker, node):
    sent = send(Agent(node, level="shell"), node, "echo", args="'a  b'; echo warning >&2")
    assert (sent["status"], sent["exit_code"], sent["reply"], sent["stderr"]) == ("done", 0, "a  b\n", "warning\n")


def test_a_failing_command_is_an_observation_with_its_data(worker, node):
    params = {"node_id": node.pk, "command": "echo so far; exit 3", "timeout": 60}
    result = Agent(node, level="shell").result("invoke_action", action_name="node_send_command", params=params)
    data, entry = result["structuredContent"], Entry.objects.last()
    assert (result["isError"], data["status"], data["exit_code"], data["reply"]) == (True, "error", 3, "so far\n")
    assert (entry.outcome, entry.exit_code, entry.output) == ("failed", 3, "so far\n")


def test_output_that_is_not_text_is_stored_and_returned(worker, node):
    assert send(Agent(node, level="shell"), node, r"printf 'a\345\0b'")["reply"] == "a\ufffd\ufffdb"


def test_long_output_is_cut_and_says_its_size(worker, node):
    sent = send(Agent(node, level="shell"), node, "yes | head -c 300000")
    assert (sent["truncated"], sent["reply_bytes"]) == (True, 300000)
    assert len(sent["reply"]) < 66000


def test_past_its_timeout_a_command_goes_on_and_shows_its_output_so_far(worker, node, tmp_path):
    agent = Agent(node, level="shell")
    sent = send(agent, node, f"echo begun; until [ -e {tmp_path}/go ]; do sleep 0.1; done; echo ended", timeout=0)
    eventually(lambda: follow(agent, sent, 0)["reply"] == "begun\n")
    assert follow(agent, sent, 0)["status"] == "running"
    (tmp_path / "go").touch()
    assert follow(agent, sent)["reply"] == "begun\nended\n"


@pytest.mark.slow
def test_at_expiry_it_is_killed(worker, db, tmp_path):
    node = rows.local_node()
    sent = send(Agent(node, level="shell"), node, f"echo $$ > {tmp_path}/pid; exec sleep 600", expire=6)
    assert (sent["status"], Entry.objects.last().outcome) == ("expired", "timeout")
    eventually(lambda: not alive(int((tmp_path / "pid").read_text())))


def test_the_platforms_secrets_are_not_in_a_local_commands_environment(worker, db):
    node = rows.local_node()
    count = "env | grep -c -e ^STARDUST_ -e ^DATABASE_URL -e ^DJANGO_SETTINGS"
    assert send(Agent(node, level="shell"), node, count)["reply"] == "0\n"


def test_another_token_cannot_follow_a_command(db):
    node = rows.local_node()
    sent = send(Agent(node, level="shell"), node, "true", timeout=0)
    assert Agent(node, level="shell").refusal("node_get_command", command_id=sent["command_id"]).kind == "forbidden"


@pytest.mark.slow
def test_a_command_waits_for_an_unreachable_node_and_runs_once(worker, tmp_path):
    sshd = Sshd(tmp_path / "sshd")
    node = rows.ssh_node(sshd)
    agent = Agent(node, level="shell")
    sent = send(agent, node, f"echo ran >> {tmp_path}/runs", timeout=0)
    eventually(lambda: "refused" in follow(agent, sent, 0)["message"].lower())
    assert follow(agent, sent, 0)["status"] == "ready"
    with sshd:
        assert follow(agent, sent)["status"] == "done"
    assert (tmp_path / "runs").read_text() == "ran\n"


@pytest.mark.parametrize(
    "withdraw",
    [
        lambda token: token.grants.all().delete(),
        lambda token: type(token).objects.update(enable=False),
        lambda token: token.delete(),
        lambda _: Node.objects.update(enable=False),
        lambda _: Node.objects.update(approval=3),
    ],
    ids=["grant removed", "token disabled", "token deleted", "node disabled", "node protected"],
)
def test_rights_are_checked_again_before_delivery(db, request, tmp_path, withdraw):
    node = rows.local_node()
    agent = Agent(node, level="shell")
    send(agent, node, f"touch {tmp_path}/marker", timeout=0)
    withdraw(agent.token)
    request.getfixturevalue("worker")
    eventually(Command.objects.filter(status="cancelled").exists)
    assert not (tmp_path / "marker").exists()


def test_unfinished_commands_are_capped(db, settings):
    settings.STARDUST_MAX_OPEN_COMMANDS = 1
    node = rows.local_node()
    agent = Agent(node, level="shell")
    send(agent, node, "true", timeout=0)
    assert "STARDUST_MAX_OPEN_COMMANDS" in agent.refusal("node_send_command", node_id=node.pk, command="true").message


@pytest.mark.slow
def test_a_command_whose_worker_is_killed_is_unknown_and_never_sent_again(db, request, tmp_path, settings):
    settings.STARDUST_LEASE_SECONDS = 3
    node = rows.local_node()
    agent = Agent(node, level="shell")
    with Process("worker", STARDUST_LEASE_SECONDS=3) as doomed:
        sent = send(agent, node, f"echo ran >> {tmp_path}/runs; sleep 600", timeout=0)
        eventually((tmp_path / "runs").exists)
        os.kill(doomed.process.pid, signal.SIGKILL)
    request.getfixturevalue("worker")
    assert follow(agent, sent)["status"] == "unknown"
    assert (tmp_path / "runs").read_text() == "ran\n"


def test_an_upgrade_runs_only_a_channel_of_the_nodes_own(worker, db):
    node = rows.local_node(upgrade_channels={"security": "echo upgraded"})
    agent = Agent(node, level="operate")
    assert agent.invoke("node_upgrade", node_id=node.pk, channel="security", timeout=60)["reply"] == "upgraded\n"
    assert "It has: security" in agent.refusal("node_upgrade", node_id=node.pk, channel="id").message


def test_without_a_channel_an_upgrade_only_simulates(worker, db, tmp_path, monkeypatch):
    (tmp_path / "apt-get").write_text('#!/bin/sh\necho "Inst bash ($*)"\n')
    (tmp_path / "apt-get").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    node = rows.local_node()
    checked = Agent(node, level="operate").invoke("node_upgrade", node_id=node.pk, timeout=60)
    assert checked["reply"].startswith("Inst bash (--simulate")


def test_allow_mutations_refuses_typed_changes_and_leaves_the_shell_alone(worker, db):
    node = rows.local_node(allow_mutations=False)
    agent = Agent(node, level="shell")
    assert "allowMutations" in agent.refusal("node_upgrade", node_id=node.pk).message
    assert send(agent, node, "true")["status"] == "done"


def test_the_probe_brings_a_node_online_with_its_facts(worker, node):
    agent = Agent(node)
    assert eventually(lambda: agent.invoke("node_list_online")["records"])[0]["node_id"] == node.pk
    facts = agent.tool("get_resource", resource_type="node", resource_id=node.pk)
    assert (facts["status"], facts["machine_name"], facts["architecture"]) == ("online", *os.uname()[1::3])
