"""Finding an action without reading them all."""

import re

import pytest

from stardust_mcp.dispatch import registry
from stardust_mcp.endpoint import compact
from stardust_mcp.endpoint.action_list import summary
from tests.runbooks.writing import write
from tests.support import rows
from tests.support.agent import Agent


@pytest.fixture
def agent(db):
    return Agent.with_everything()


def names(agent, **arguments):
    return [action["name"] for action in agent.tool("list_actions", **arguments)["actions"]]


def test_the_brief_list_has_every_action_in_under_8_kb(agent):
    result = agent.result("list_actions", brief=True)
    listed = result["structuredContent"]["actions"]

    assert len(result["content"][0]["text"].encode()) < 8000
    assert [action["name"] for action in listed] == sorted(registry.actions)
    assert {"name": "job_get", "description": summary(registry.actions["job_get"].description)} in listed
    assert "keyword" in result["structuredContent"]["message"]


def test_the_brief_list_has_room_for_ten_runbooks(agent):
    rows.local_node(tags=["web"])
    for number in range(10):
        description = "Test a service's config, and reload the service only if it passes. Nothing is restarted."
        write(name=f"reload_service_{number}", description=description)

    result = agent.result("list_actions", brief=True)

    assert len(result["structuredContent"]["actions"]) == len(registry.actions) + 10
    assert len(result["content"][0]["text"].encode()) < 8000


def test_no_summary_of_a_built_in_action_is_cut():
    assert [name for name, action in registry.actions.items() if summary(action.description).endswith("…")] == []


def test_the_instructions_name_only_tools_and_actions_that_exist(agent):
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    instructions = agent.rpc("initialize", hello).json()["result"]["instructions"]

    assert set(re.findall(r"\w+_\w+", instructions)) - {*compact.NAMES, *registry.actions} == {"approval_required"}


def test_the_tool_says_to_start_with_the_brief_list(agent):
    (tool,) = (each for each in agent.rpc("tools/list").json()["result"]["tools"] if each["name"] == "list_actions")
    assert "Start with brief=true" in tool["description"]


@pytest.mark.parametrize(
    ("description", "line"),
    [
        ("Reload nginx 1.22: gently. It tests first.", "Reload nginx 1.22: gently"),
        ("Free the disk: " + "logs, " * 30 + "caches.", "Free the disk"),
        ("Two\nlines", "Two lines"),
        ("word " * 100, "word " * 21 + "word…"),
    ],
)
def test_a_summary_is_one_short_line(description, line):
    assert summary(description) == line


def test_names_as_the_keyword_give_those_actions_in_full(agent):
    everything = {action["name"]: action for action in agent.tool("list_actions")["actions"]}

    # Other descriptions mention both.
    found = agent.tool("list_actions", keyword="Node_Get_Command, monitor_trace_get")

    assert found == {"actions": [everything["monitor_trace_get"], everything["node_get_command"]]}


def test_words_must_all_occur_in_the_name_or_the_description(agent):
    assert "deploy_rollout" in names(agent, keyword="CANARY rollout", brief=True)
    assert "deploy_rollout" not in names(agent, keyword="canary inodes")
    assert names(agent, keyword="cancel", module="node") == ["node_cancel_command"]
    assert names(agent, keyword=" ") == sorted(registry.actions)


def test_what_is_not_found_is_said_with_a_hint_from_the_tokens_own_actions(agent):
    reader = Agent(rows.project())

    assert "Did you mean 'node_send_command'" in agent.tool("list_actions", keyword="node_send_comand")["message"]
    missed = reader.tool("list_actions", keyword="node_send_comand")
    assert missed["actions"] == []
    assert "node_send_command" not in missed["message"]
    partly = reader.tool("list_actions", keyword="node_search remote_exec")
    assert [action["name"] for action in partly["actions"]] == ["node_search"]
    assert "no action 'remote_exec'" in partly["message"]
    assert "allow none" in Agent(actions="node_search").tool("list_actions", module="app")["message"]
