"""The five tools, the tool sets, and how ids and names are authorized."""

import json

import pytest

from stardust_mcp.access.models import Switches
from stardust_mcp.audit.models import Entry
from stardust_mcp.dispatch import registry
from tests.support import rows
from tests.support.agent import Agent, Refused

FIVE = ["list_authorized_resources", "search_resources", "get_resource", "list_actions", "invoke_action"]


@pytest.fixture
def node(db):
    rows.local_node("web-2")
    return rows.local_node("web-1", tags=["eu"], remark="first")


def tools(agent):
    return {tool["name"]: tool for tool in agent.rpc("tools/list").json()["result"]["tools"]}


def actions(agent, **arguments):
    return {action["name"]: action for action in agent.tool("list_actions", **arguments)["actions"]}


def test_the_default_tool_list_is_five_tools_in_under_4_kb(db):
    agent = Agent.with_everything()
    assert list(tools(agent)) == FIVE
    assert len(agent.rpc("tools/list").content) < 4000


@pytest.mark.parametrize("tool_set", ["compact", "remote", "direct"])
def test_no_schema_has_a_combinator_at_its_root(db, tool_set):
    schemas = [tool["inputSchema"] for tool in tools(Agent.with_everything(tools=tool_set)).values()]
    assert len(schemas) >= 5
    assert all(each["type"] == "object" and not each.keys() & {"anyOf", "oneOf", "allOf"} for each in schemas)


def test_invoke_action_is_read_only_just_for_a_token_that_only_reads(node):
    def read_only(level):
        return tools(Agent(node, level=level))["invoke_action"]["annotations"]["readOnlyHint"]

    assert [read_only(level) for level in ("read", "operate", "shell")] == [True, False, False]


def test_the_direct_set_has_a_tool_for_each_action_that_the_token_may_call(node):
    agent = Agent(node, level="operate", tools="direct")
    listed = tools(agent)
    assert listed.keys() == actions(Agent(node, level="operate")).keys()
    assert listed["node_search"]["annotations"]["readOnlyHint"]
    assert not listed["node_upgrade"]["annotations"]["readOnlyHint"]
    assert agent.tool("node_search", keyword="web")["total"] == 1
    with pytest.raises(Refused, match="forbidden"):
        agent.tool("node_send_command", node_id=node.pk, command="true")
    with pytest.raises(Refused, match="Unknown tool"):
        agent.tool("invoke_action", action_name="node_search", params={"keyword": ""})


def test_list_actions_shows_only_what_the_token_can_call(node):
    assert list(actions(Agent.with_everything())) == sorted(registry.actions)
    assert "node_send_command" not in actions(Agent(node, level="operate"))
    assert "node_send_command" not in actions(Agent(rows.app(), level="shell"))
    described = actions(Agent(node, level="shell"), module="NODE")["node_send_command"]
    assert described["required_resource"] == [{"type": "node", "field": "node_id", "optional": False}]


def test_a_tokens_action_list_narrows_it(node):
    agent = Agent(node, level="shell", actions="system, node_search")
    assert list(actions(agent)) == ["access_request", "approval_cancel", "approval_get", "get_audit_log", "node_search"]
    assert agent.refusal("node_send_command", node_id=node.pk, command="true").kind == "forbidden"


def test_the_servers_action_set_disables_an_action_for_all(node):
    agent = Agent(node, level="shell")
    Switches.objects.update(action_set="node_search")
    assert list(actions(agent)) == ["node_search"]
    assert agent.refusal("node_send_command", node_id=node.pk, command="true").code == -32601


def test_authorized_resources_are_the_enabled_grants(node):
    agent = Agent(node, "app", level="operate")
    agent.grant(node, "read")
    agent.grant(node.project).__class__.objects.filter(resource_type="project").update(enable=False)
    listed = agent.tool("list_authorized_resources")
    assert listed["projects"] == []
    assert listed["nodes"] == [{"id": node.pk, "name": "web-1", "description": "first", "level": "operate", "ip": ""}]
    assert [(each["id"], each["level"]) for each in listed["apps"]] == [(0, "operate")]


def test_one_node_grant_lists_and_finds_that_node_alone(node):
    agent = Agent(node)
    rows.app("web-app")
    found = agent.tool("search_resources", keyword="WEB")
    assert ([each["name"] for each in found["nodes"]], found["total"]) == (["web-1"], 1)
    assert all(found[key] == [] for key in ("projects", "apps", "deploys", "pipelines", "services"))
    assert [each["name"] for each in agent.invoke("node_search", keyword="")["records"]] == ["web-1"]


@pytest.mark.parametrize(("keyword", "total"), [("%", 1), ("_", 0), ("ÄPF", 1), ("eu", 1), (".", 0), ("\\", 0)])
def test_a_keyword_is_literal_and_ignores_case(node, keyword, total):
    rows.local_node("äpfel 100%")
    assert Agent("node").tool("search_resources", keyword=keyword)["total"] == total


def test_a_search_states_its_cut_and_pages_have_a_true_total(db):
    for number in range(103):
        rows.local_node(f"n{number}")
    agent = Agent("node")
    found = agent.tool("search_resources", keyword="n")
    assert (len(found["nodes"]), found["total"]) == (50, 103)
    assert "50 of 103" in found["message"]

    pages = [agent.invoke("node_search", keyword="n", page=page, page_size=500) for page in (1, 2, 3)]
    assert [(len(each["records"]), each["total"], each["page_size"]) for each in pages] == [
        (100, 103, 100),
        (3, 103, 100),
        (0, 103, 100),
    ]
    assert len({record["id"] for each in pages for record in each["records"]}) == 103


def test_an_id_outside_the_scope_answers_like_a_missing_one_unless_the_token_holds_all(node):
    def error(agent, reference):
        result = agent.result("get_resource", resource_type="node", resource_id=reference)
        return json.dumps(result["structuredContent"]["error"]).replace(str(reference), "X")

    narrow = Agent(node)
    assert error(narrow, "web-2") == error(narrow, "web-9")
    assert "-32003" in error(narrow, 987654)
    assert "-32601" in error(Agent("node"), 987654)


def test_a_refusal_names_the_level_that_is_missing(node):
    refused = Agent(node, level="operate").refusal("node_send_command", node_id=node.pk, command="true")
    assert "needs level shell" in refused.message
    assert "This token has operate" in refused.message


def test_params_as_a_json_string_are_coerced_then_authorized_and_audited(node):
    agent = Agent(node, level="shell")
    for target, outcome in [(node.pk, "ok"), (node.pk - 1, "denied")]:
        params = json.dumps({"node_id": str(target), "command": "true", "timeout": "0", "args": None})
        agent.result("invoke_action", action_name="Node_Send_Command", params=params)
        entry = Entry.objects.last()
        assert (entry.outcome, json.loads(entry.arguments)["params"]["node_id"]) == (outcome, target)


def test_the_string_false_is_false(node):
    agent = Agent(node)
    agent.refusal("no_such_action")
    assert [each["success"] for each in agent.invoke("get_audit_log", success="false")["records"]] == [False]


def test_a_name_stands_for_an_id(node):
    assert Agent(node).tool("get_resource", resource_type="Node", resource_id=" WEB-1")["id"] == node.pk


def test_mistakes_get_the_nearest_name(node):
    agent = Agent(node)
    assert "node_search" in agent.refusal("node_serch").message
    assert "'keyword'" in agent.refusal("node_search", keywrd="x").message
    assert "node_send_command" not in agent.refusal("node_send_comand").message


@pytest.mark.parametrize("revision", [None, "2024-11-05", "2025-06-18"])
def test_older_revisions_get_failures_as_json_rpc_errors(node, revision):
    arguments = {"resource_type": "node", "resource_id": node.pk}
    reply = Agent().rpc("tools/call", {"name": "get_resource", "arguments": arguments}, revision=revision)
    error = reply.json()["error"]
    assert (reply.status_code, error["code"], error["data"]["kind"]) == (200, -32003, "forbidden")
