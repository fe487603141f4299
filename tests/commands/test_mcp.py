from stardust_mcp.audit.models import Entry
from tests.support.agent import Agent


def test_mcp_is_off_in_a_new_database(run):
    status = run("mcp", "status", "--json").json

    assert (status["enabled"], status["action_set"]) == (False, "*")


def test_disable_and_enable_hold_from_the_next_call_and_are_audited(run):
    agent = Agent()

    run("mcp", "disable")
    assert agent.rpc("ping").status_code == 404
    run("mcp", "enable")
    assert agent.rpc("ping").status_code == 200
    assert Entry.objects.filter(action="switches_change", actor_kind="command-line").count() == 2


def test_the_action_set_limits_every_token(run):
    agent = Agent.with_everything()

    run("mcp", "actions", "node_search, system")

    listed = [action["name"] for action in agent.tool("list_actions")["actions"]]
    assert listed == run("mcp", "status", "--json").json["actions"]
    assert {"node_search", "get_audit_log"} <= set(listed)
    assert agent.refusal("node_list_online").kind == "not_found"


def test_a_mistyped_action_changes_nothing(run):
    failed = run("mcp", "actions", "node_serch")

    assert (failed.code, "node_search" in failed.err) == (1, True)
    assert run("mcp", "status", "--json").json["action_set"] == "*"
