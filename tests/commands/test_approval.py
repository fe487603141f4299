import pytest

from tests.support import rows
from tests.support.agent import Agent

CALL = {"node_id": "web-1", "command": "mysql --password=hunter22 \u202e\x1b[2K", "timeout": 0}


@pytest.fixture
def agent(db):
    return Agent(rows.local_node("web-1"), level="shell", approval=3, name="ci")


@pytest.fixture
def approval_id(agent):
    return agent.refusal("node_send_command", **CALL).error["approval_id"]


def test_the_list_shows_the_whole_call_unmasked_and_harmless_to_a_terminal(run, approval_id):
    text, (listed,) = run("approval", "list").out, run("approval", "list", "--json").json

    assert r"mysql --password=hunter22 ⟨U+202E⟩\u001b[2K" in text
    assert (listed["id"], listed["asked_by"], listed["targets"]) == (approval_id, "ci", ["node web-1"])
    assert listed["arguments"]["command"] == CALL["command"]


def test_approve_lets_the_repeated_call_through(run, agent, approval_id):
    assert run("approval", "approve", approval_id).code == 0

    assert agent.invoke("node_send_command", **CALL)["status"] == "ready"
    assert run("approval", "list", "--json").json == []


def test_deny_refuses_the_repeated_call_and_is_final(run, agent, approval_id):
    run("approval", "deny", approval_id)

    assert run("approval", "approve", approval_id).err == f"error: Approval {approval_id} is denied, not pending.\n"
    assert agent.refusal("node_send_command", **CALL).kind == "forbidden"


@pytest.mark.parametrize("number", [0, 10**30])
def test_an_unknown_id_fails(run, number):
    failed = run("approval", "approve", number)

    assert (failed.code, failed.err) == (1, f"error: There is no approval {number}.\n")
