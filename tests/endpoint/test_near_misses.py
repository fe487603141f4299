"""Calls as models and their clients really make them."""

import pytest

from stardust_mcp.access.models import Switches
from stardust_mcp.catalog.models import App
from stardust_mcp.dispatch import registry
from stardust_mcp.fleet.models import Node, Project
from stardust_mcp.jobs.models import Job
from tests.support import rows
from tests.support.agent import Agent, Refused
from tests.support.world import MARK, World

N8N = {"sessionId": "5f1c", "action": "sendMessage", "chatInput": "Which nodes are there?", "toolCallId": "call_1"}
WAITS_ON_A_NODE = ("node_logs", "node_diagnose", "app_logs")


@pytest.fixture
def world(db):
    return World(Agent.with_everything())


def test_an_empty_value_for_each_unused_parameter_changes_no_read(world):
    for action in registry.actions.values():
        if action.read_only and action.name not in (*WAITS_ON_A_NODE, "get_audit_log") and action.module != "remote":
            if action.name == "monitor_query":
                continue  # the world has no Prometheus: tests/monitor/test_metrics.py does the same with one
            params = world.params(action)
            expected = world.owner.invoke(action.name, **params)
            found = world.owner.invoke(action.name, **dict.fromkeys(action.input_schema["properties"], "") | params)
            assert (found.keys(), found.get("total")) == (expected.keys(), expected.get("total")), action.name
    assert world.owner.tool("search_resources", keyword=MARK, resource_type="")["total"] > 1


def test_an_empty_value_is_no_required_one(world):
    assert world.owner.refusal("config_get", app_id="").error["field"] == "app_id"


@pytest.mark.parametrize("field", ["node_id", "deploy_id"])
def test_an_empty_id_never_widens_a_change(world, field):
    jobs = Job.objects.count()
    refused = world.owner.refusal("app_stop", app_id=world[App].pk, **{field: ""})
    assert (refused.kind, refused.error["field"], Job.objects.count()) == ("invalid_params", field, jobs)
    assert "Leave it out" in refused.message


def test_an_empty_dry_run_is_not_taken_for_a_real_run(world):
    assert world.owner.refusal("deploy_rollout", deploy_id=f"{MARK}-deploy", dry_run="").error["field"] == "dry_run"


def test_a_command_for_many_takes_empty_selectors_unless_a_whole_project_is_left(db):
    node, _ = rows.local_node("one", tags=["web"]), rows.local_node("two")
    agent, unused = Agent.with_everything(), {"command": "true", "tag": "", "project_id": "", "timeout": ""}
    assert agent.invoke("node_run_many", **unused | {"node_ids": [node.pk]})["total"] == 1
    assert agent.invoke("node_run_many", **unused | {"node_ids": [], "tag": "web"})["total"] == 1
    assert agent.refusal("node_run_many", **unused | {"project_id": node.project_id}).error["field"] == "tag"
    assert agent.refusal("node_run_many", **unused).kind == "invalid_params"


def test_what_a_client_adds_beside_a_tools_arguments_is_ignored(db):
    node = rows.local_node()
    compact, direct = Agent(node), Agent(node, tools="direct")
    assert compact.tool("search_resources", keyword="", **N8N)["total"] == 1
    assert compact.tool("invoke_action", action_name="node_search", params={"keyword": ""}, **N8N)["total"] == 1
    assert direct.tool("node_search", keyword="", **N8N)["total"] == 1
    assert compact.refusal("node_search", keyword="", sessionId="5f1c").error["field"] == "sessionId"
    for misspelt in ({"keywrd": "x", **N8N}, {"action": "stop"}):
        with pytest.raises(Refused, match="Unknown parameter"):
            direct.tool("node_search", keyword="", **misspelt)


def test_a_parameter_named_action_is_not_taken_from_the_client(world):
    direct, deploy = Agent(world[Project], tools="direct"), f"{MARK}-deploy"
    assert direct.tool("deploy_list_history", deploy_id=deploy, **N8N)["total"] == 1
    assert direct.tool("deploy_list_history", deploy_id=deploy, **N8N | {"action": "stop"})["total"] == 0


@pytest.mark.parametrize("narrowed", ["token", "server"])
def test_a_narrowed_token_follows_up_its_own_requests_and_no_others(world, narrowed):
    names = "node_send_command,app_stop"
    agent = Agent(world[Project], level="shell", approval=3, actions=names if narrowed == "token" else "*")
    Switches.objects.update(action_set=names if narrowed == "server" else "*")
    held = agent.refusal("node_send_command", node_id=world[Node].pk, command="true").error["approval_id"]
    job = agent.invoke("app_stop", app_id=world[App].pk)["job_id"]

    assert agent.invoke("approval_get", approval_id=held)["status"] == "pending"
    assert agent.invoke("job_get", job_id=job)["status"] == "submitted"
    assert agent.refusal("job_get", job_id=world[Job].pk).kind == ("forbidden" if narrowed == "token" else "not_found")


def test_a_narrowed_token_with_direct_tools_is_offered_those_that_follow_up(db):
    tools = Agent(rows.local_node(), level="shell", tools="direct", actions="node_send_command").rpc("tools/list")
    assert {"approval_get", "node_get_command"} <= {tool["name"] for tool in tools.json()["result"]["tools"]}
