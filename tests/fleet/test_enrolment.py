"""`node public-key`, `node trust` and `node test`."""

import itertools
import json
import subprocess
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.db import connection
from django.utils import timezone

from stardust_mcp.audit.models import Entry
from stardust_mcp.fleet.models import Health, Node
from tests.support import rows, stand_ins
from tests.support.agent import Agent
from tests.support.programs import free_port
from tests.support.sshd import Sshd, generate_key


def fingerprint(sshd):
    listed = subprocess.run(["ssh-keygen", "-lf", sshd.folder / "host_key.pub"], capture_output=True, text=True)
    return listed.stdout.split()[1]


def pinned(name):
    return Node.by_name(name).host_key


def test_hosts_behind_a_bastion_go_from_an_ssh_config_to_a_first_command(node_command, box, sshd, tmp_path):
    (tmp_path / "config").write_text(
        f"Host app-2\nHostName localhost\nHost app-1 app-2\nPort {box.port}\nProxyJump gate\n"
        f"Host gate\nPort {sshd.port}\nHost *\nHostName 127.0.0.1\n"
    )
    for server in (box, sshd):
        server.authorize(node_command("public-key").stdout)
    node_command("import", tmp_path / "config", "--platform-key")
    agent = Agent.with_everything()
    assert "node trust gate" in agent.refusal("remote_exec", target="app-1", command="true").message

    trusted = json.loads(node_command("trust", "--all", "--json").stdout)
    assert [row["fingerprint"] for row in trusted] == [fingerprint(sshd), fingerprint(box), fingerprint(box)]
    assert node_command("test", "--all").code == 0
    assert agent.invoke("node_run_many", project_id="default", command="true")["succeeded"] == 3


def test_the_platforms_key_stays_the_same_and_is_stored_encrypted(node_command):
    key = node_command("public-key").stdout
    assert (key.split()[0], node_command("public-key").stdout) == ("ssh-ed25519", key)
    with connection.cursor() as cursor:
        cursor.execute("SELECT private FROM fleet_sshkey")
        assert "PRIVATE KEY" not in cursor.fetchone()[0]


def test_a_changed_key_is_replaced_only_when_asked(node_command, box, sshd):
    rows.ssh_node(box, host_key=[sshd.host_key])
    ran = node_command("trust", "web-1", "--yes")
    assert (ran.code, "--replace" in ran.stdout, pinned("web-1")) == (1, True, [sshd.host_key])
    assert (node_command("trust", "web-1", "--replace").code, pinned("web-1")) == (0, [box.host_key])
    record = json.loads(Entry.objects.get(action="node_trust").arguments)
    assert (record["fingerprint"], record["replaced"]) == (fingerprint(box), [fingerprint(sshd)])


def test_a_given_fingerprint_must_match(node_command, box, sshd):
    rows.ssh_node(box, host_key=[])
    assert (node_command("trust", "web-1", "--fingerprint", fingerprint(sshd)).code, pinned("web-1")) == (1, [])
    assert node_command("trust", "web-1", "--fingerprint", fingerprint(box)).code == 0
    assert pinned("web-1") == [box.host_key]


def test_at_a_terminal_the_fingerprint_is_shown_before_the_question(node_command, box):
    rows.ssh_node(box, host_key=[])
    declined = node_command("trust", "web-1", typed="\n")
    assert (declined.code, pinned("web-1")) == (1, [])
    assert declined.stderr.index(fingerprint(box)) < declined.stderr.index("Pin these?")
    assert (node_command("trust", "web-1", typed="y\n").code, pinned("web-1")) == (0, [box.host_key])


def test_a_node_that_cannot_be_scanned_does_not_keep_the_others_from_being_pinned(node_command, box):
    rows.ssh_node(box, host_key=[])
    rows.ssh_node(box, "dead", host_key=[], port=free_port())
    ran = node_command("trust", "dead", "web-1")
    assert (ran.stderr.splitlines()[-1], pinned("web-1")) == ("error: 1 of 2 nodes were not pinned.", [box.host_key])


def test_the_test_names_the_stage_that_failed(node_command, box, sshd):
    stand_ins.sudo(box.programs, wants_password=True)
    faults = {
        None: {},
        "name": {"host": "a..b"},  # the resolver refuses it without asking anyone
        "tcp": {"port": free_port()},
        "host_key": {"host_key": [sshd.host_key]},
        "login": {"identity_file": sshd.identity_file},
        "sudo": {"sudo": True},
    }
    for stage, fields in faults.items():
        rows.ssh_node(box, str(stage), **fields)
    ran = node_command("test", "--all", "--json")
    assert {row["name"]: row["failed_stage"] for row in json.loads(ran.stdout)} == {str(each): each for each in faults}
    assert (ran.code, ran.stderr.splitlines()[-1]) == (1, "error: 5 of 6 nodes failed the test.")


@pytest.mark.parametrize(("arguments", "words"), [([], "Name the nodes"), (["none"], "no node named 'none'")])
def test_the_nodes_must_be_named(node_command, arguments, words):
    assert words in node_command("test", *arguments).stderr


def test_a_node_that_passes_the_test_is_probed_without_delay(node_command, node):
    Health.objects.update(next_probe_at=timezone.now() + timedelta(hours=1))
    node_command("test", node.name)
    assert Health.objects.get().next_probe_at <= timezone.now()


@pytest.mark.parametrize(("command", "doing"), [("trust", "Scanning"), ("test", "Testing")])
def test_a_long_run_shows_its_progress_beside_its_json(node_command, box, monkeypatch, command, doing):
    a_second_for_each_look = SimpleNamespace(monotonic=itertools.count().__next__)
    monkeypatch.setattr("stardust_mcp.fleet.management.commands.node.time", a_second_for_each_look)
    for name in "abc":
        rows.ssh_node(box, name)

    ran = node_command(command, "--all", "--json")

    assert ran.stderr.splitlines() == [f"{doing}: 1 of 3", f"{doing}: 2 of 3"]
    assert [row["name"] for row in json.loads(ran.stdout)] == ["a", "b", "c"]


def test_no_node_is_reached_through_a_disabled_bastion(node, sshd):
    gate = rows.ssh_node(sshd, "gate")
    Node.objects.filter(pk=node.pk).update(jump=gate)
    agent = Agent.with_everything()
    agent.invoke("remote_exec", target="web-1", command="true")  # its shared connection stays open

    Node.objects.filter(pk=gate.pk).update(enable=False)

    assert "at jump host gate: it is disabled" in agent.refusal("remote_exec", target="web-1", command="true").message


@pytest.mark.parametrize(
    "lines",
    [
        "IdentityFile ~/wrong\nIdentityFile ~/gone\nIdentityFile %d/%h.key",
        "IdentityFile ~/signed\nCertificateFile ~/pass.pub",
        "",
    ],
    ids=["several keys", "a certificate", "a default key"],
)
def test_a_node_logs_in_with_whichever_key_ssh_would(node_command, tmp_path, monkeypatch, lines):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".ssh").mkdir()
    keys = {
        name: generate_key(tmp_path / name) for name in ("wrong", "127.0.0.1.key", "signed", "ca", ".ssh/id_ed25519")
    }
    with Sshd(tmp_path / "sshd", config=f"TrustedUserCAKeys {tmp_path}/ca.pub") as server:
        subprocess.run(["ssh-keygen", "-qs", "ca", "-I", "id", "-n", server.user, "signed"], cwd=tmp_path, check=True)
        (tmp_path / "signed-cert.pub").rename(tmp_path / "pass.pub")
        server.authorize(keys["127.0.0.1.key" if lines else ".ssh/id_ed25519"])
        (tmp_path / "config").write_text(f"Host web\nHostName 127.0.0.1\nPort {server.port}\n{lines}\n")
        node_command("import", tmp_path / "config")
        Node.objects.update(host_key=[server.host_key])

        assert "Reached web" in node_command("test", "web").stdout


def test_a_key_file_that_is_missing_is_named(node_command, node, tmp_path):
    Node.objects.update(identity_file=f"{tmp_path}/gone")
    assert f"The key file {tmp_path}/gone is missing" in node_command("test", node.name).stdout
