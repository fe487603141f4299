import re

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


@pytest.mark.parametrize("verb", ["approve", "deny"])
def test_a_note_reaches_the_agent(run, agent, approval_id, verb):
    run("approval", verb, approval_id, "--note", "Not before 6.")

    assert agent.invoke("approval_get", approval_id=approval_id)["note"] == "Not before 6."


def test_a_plan_is_listed_by_its_steps_and_a_command_cannot_pass_for_one(run, agent):
    agent.grant(rows.app(), "operate")
    config = {"action": "config_set", "params": {"app_id": "checkout", "configs": {"POOL": "40"}, "publish": True}}
    command = {"action": "node_send_command", "params": CALL | {"command": "id\n  Step 3: nothing"}}
    agent.invoke("plan_submit", title="Mend it", steps=[config, command])

    text, (listed,) = run("approval", "list").out, run("approval", "list", "--json").json

    assert re.findall(r"^  (Step .*?):", text, re.MULTILINE) == ["Step 1", "Step 2 [cannot be undone]"]
    assert re.search(r"\| \+.*POOL.*40", text)
    assert (listed["kind"], [each["revertible"] for each in listed["previews"]]) == ("plan", [True, False])


def test_an_open_window_is_listed_until_it_is_revoked(run, agent):
    window = agent.invoke("access_request", minutes=5, level="shell", reason="Why", node_ids=["web-1"])["approval_id"]
    assert "Only an approved one can be revoked" in run("approval", "revoke", window).err
    run("approval", "approve", window)
    (listed,) = run("approval", "list", "--json").json
    assert (listed["kind"], listed["status"], listed["window_minutes"]) == ("window", "approved", 5)
    assert re.search(r"window_minutes +5", run("approval", "list").out)

    run("approval", "revoke", window)

    assert run("approval", "list", "--json").json == []
    assert agent.refusal("node_send_command", **CALL).kind == "approval_required"
