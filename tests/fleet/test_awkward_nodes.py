"""A login shell that is not POSIX, output that is not text, and a node behind a bastion."""

import pytest

from stardust_mcp.audit.models import Entry
from stardust_mcp.fleet.models import Command
from tests.support import rows
from tests.support.agent import Agent
from tests.support.programs import free_port, require
from tests.support.sshd import Sshd


def test_bytes_that_are_not_text_are_returned_and_stored_whatever_the_login_shell(worker, tmp_path):
    command, text = r"for n in 1; do printf '\345\0'; done", "\ufffd\ufffd"
    with Sshd(tmp_path, shell=require("tcsh")) as sshd:
        agent = Agent(rows.ssh_node(sshd), level="shell")
        assert agent.invoke("node_send_command", node_id="web-1", command=command, timeout=60)["reply"] == text
        assert agent.invoke("remote_exec", target="web-1", command=command)["data"]["stdout"] == text
        assert agent.invoke("node_run_many", node_ids=["web-1"], command=command)["results"][0]["reply"] == text
    assert Command.objects.get().stdout == text
    assert [text in entry.output for entry in Entry.objects.filter(kind="call")] == [True] * 3


@pytest.fixture
def behind(db, box, sshd):
    """Makes a node behind a bastion, with the given changes to each."""

    def behind(bastion=None, **inner):
        return rows.ssh_node(box, "inner", jump=rows.ssh_node(sshd, "bastion", **bastion or {}), **inner)

    return behind


def test_a_node_is_reached_through_its_bastion_without_a_grant_on_the_bastion(behind, box, sshd):
    logins, agent = sshd.logins(), Agent(behind(), level="shell")
    assert agent.invoke("remote_exec", target="inner", command="echo $HOME")["data"]["stdout"] == f"{box.home}\n"
    assert sshd.logins() == logins + 1
    assert agent.refusal("remote_exec", target="bastion", command="true").kind == "forbidden"


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("bastion's key", "at jump host bastion: its host key has changed"),
        ("bastion not pinned", "at jump host bastion: its host key is not trusted yet"),
        ("bastion down", "at jump host bastion: ssh: connect to host"),
        ("own key", "inner through bastion: its host key has changed"),
        ("own port", "inner through bastion: channel 0: open failed"),
    ],
)
def test_a_failure_names_its_hop(behind, box, sshd, fault, words):
    changes = {
        "bastion's key": {"bastion": {"host_key": [box.host_key]}},
        "bastion not pinned": {"bastion": {"host_key": []}},
        "bastion down": {"bastion": {"port": free_port()}},
        "own key": {"host_key": [sshd.host_key]},
        "own port": {"port": free_port()},
    }
    agent = Agent(behind(**changes[fault]), level="shell")
    assert words in agent.refusal("remote_exec", target="inner", command="true").message
