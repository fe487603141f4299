"""A call that waits for a person is `denied`, as released, but no refusal."""

import json

import pytest

from stardust_mcp.audit import chain, spool, writer
from stardust_mcp.audit.models import Entry
from stardust_mcp.audit.record import sign
from tests.support import rows
from tests.support.agent import Agent

# A row's signed columns as they were released, written out so that they cannot follow the code.
VERSION_1 = {
    "ref": "old",
    "kind": "call",
    "time": "2026-01-02T03:04:05+00:00",
    "actor_kind": "token",
    "actor_name": "ci",
    "token_id": 1,
    "tool": "invoke_action",
    "action": "app_restart",
    "caller_ip": "",
    "user_agent": "",
    "client_name": "",
    "arguments": "{}",
    "full_arguments": "",
    "resources": "",
    "outcome": "denied",
    "error": "",
    "duration_ms": 3,
    "exit_code": None,
    "output": "",
    "approver": "",
    "open_until": None,
}
VERSION_2 = VERSION_1 | {"version": 2, "projects": "1", "names": ""}
released = pytest.mark.parametrize("row", [VERSION_1, VERSION_2], ids=["version 1", "version 2"])


@pytest.fixture
def agent(db):
    """It has made a call that was held, and one that was refused."""
    agent = Agent(rows.local_node("web-1"), level="shell", approval=3)
    agent.held = agent.refusal("node_send_command", node_id="web-1", command="id").error["approval_id"]
    agent.refusal("node_send_command", node_id=rows.local_node("db-1").pk, command="id")
    return agent


def spooled(row, **forged):
    spool.folder().mkdir(exist_ok=True)
    stored = {"record": row | forged, "signature": sign("entry", *row.values())}
    (spool.folder() / "old-ended.json").write_text(json.dumps(stored))
    writer.replay_spool()


def test_the_agent_can_tell_them_apart(agent):
    records = agent.invoke("get_audit_log")["records"]

    assert [(each["outcome"], each["held"]) for each in records] == [("denied", False), ("denied", True)]


def test_the_command_line_tells_them_apart(run, agent):
    counted = run("audit", "stats", "--json").json
    (held,) = run("audit", "list", "--held", "yes", "--json").json

    assert (counted["by_outcome"]["denied"], counted["held"], counted["refused"]) == (2, 1, 1)
    assert (held["held"], held["outcome"], held["resources"][-1]) == (True, "denied", f"approval:{agent.held}")
    assert run("audit", "verify").code == 0


def test_the_admin_tells_them_apart(admin_client, agent):
    held, refused = (admin_client.get(f"/admin/audit/entry/?kind=call&held={each}").text for each in ("yes", "no"))
    page = admin_client.get(f"/admin/audit/entry/{Entry.objects.get(held=True).pk}/change/").text

    assert (">held</span>" in held, ">denied</span>" in held) == (True, False)
    assert (">held</span>" in refused, ">denied</span>" in refused) == (False, True)
    assert f'href="/admin/access/approval/{agent.held}/change/"' in page


@released
@pytest.mark.parametrize("forged", [{"held": True}, {"held": True, "version": 3}, {"window_id": 0}])
def test_a_released_row_verifies_until_a_new_column_is_forged(db, row, forged):
    Entry.objects.create(**row, signature=sign("entry", *row.values()))
    chain.seal()
    assert chain.verify().sealed == 1

    Entry.objects.update(**forged)

    with pytest.raises(chain.Broken, match="was changed"):
        chain.verify()


@released
def test_a_released_row_in_the_spool_is_stored_unless_it_was_forged(db, own_spool, row):
    spooled(row, held=True)
    assert not Entry.objects.exists()

    spooled(row)
    assert (chain.verify().unsealed, Entry.objects.get().held) == (1, False)


def test_a_held_row_cannot_pass_for_a_released_one(agent):
    Entry.objects.filter(held=True).update(held=False, version=2)

    with pytest.raises(chain.Broken, match="was changed"):
        chain.verify()
