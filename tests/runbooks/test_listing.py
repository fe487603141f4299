"""Who finds a runbook's action, and where it may run."""

import pytest
from django.core.exceptions import ValidationError

from stardust_mcp.access.action_set import validate_action_set
from stardust_mcp.access.models import Switches
from stardust_mcp.fleet.models import Node
from stardust_mcp.jobs.models import Job
from tests.runbooks.writing import write
from tests.support import rows
from tests.support.agent import Agent
from tests.support.load import post
from tests.support.queries import counted_queries


def listed(agent):
    return [action["name"] for action in agent.tool("list_actions", module="runbook")["actions"]]


def targets(agent, name="runbook_fix", **params):
    return [node["node_name"] for node in agent.invoke(name, dry_run=True, **params)["nodes"]]


def test_it_exists_and_goes_in_every_process_without_a_restart(server, web, agent):
    def call():
        return post(server, agent.secret, "runbook_fix", dry_run=True)[1]

    assert call()["error"]["kind"] == "not_found"
    write()
    assert [len(call()["nodes"]) for _ in range(4)] == [3] * 4
    write(enable=False)
    assert call()["error"]["kind"] == "not_found"


def test_it_is_described_as_a_typed_action_also_as_a_tool_of_its_own(web, agent):
    write(
        params={"days": {"type": "integer", "default": 7}, "area": {"type": "string", "enum": ["pages"]}}, undo="true"
    )

    (action,) = agent.tool("list_actions", module="runbook")["actions"]
    assert (action["level"], action["description"]) == ("operate", "Mends it. A job. change_revert undoes it.")
    assert list(action["input_schema"]["properties"]) == ["area", "days", "node_ids", "dry_run", "timeout"]
    assert action["input_schema"]["required"] == ["area"]
    direct = Agent(rows.project(), level="operate", tools="direct")
    assert "runbook_fix" in [tool["name"] for tool in direct.rpc("tools/list").json()["result"]["tools"]]
    assert direct.tool("runbook_fix", area="pages", dry_run=True)["dry_run"]


def test_it_is_listed_for_those_with_its_level_on_something_that_it_runs_on(web):
    app, plain = rows.app(), rows.local_node("plain", tags=["web-ish"])
    write("by_tag", run_on={"tag": "WEB"}), write("by_node", run_on={"nodes": ["web-1"]}, level="read")
    write("by_app", run_on={"app": "checkout"}), write("dangerous", level="shell")

    def names(*grants, level):
        return [name.removeprefix("runbook_") for name in listed(Agent(*grants, level=level))]

    assert names(rows.project(), level="shell") == ["by_app", "by_node", "by_tag", "dangerous"]
    assert names(rows.project(), level="read") == ["by_node"]
    assert names(web[0], level="operate") == ["by_node", "by_tag"]
    assert names(web[1], level="operate") == ["by_tag"]
    assert names(app, level="shell") == ["by_app"]
    assert names(plain, level="shell") == []


def test_outside_its_scope_it_answers_as_an_unknown_action_does(web):
    other = rows.project("other")
    outsider = Agent(other, rows.local_node("theirs", project=other, tags=["web"]), level="shell")
    before = [outsider.refusal(name).error for name in ("runbook_fix", "runbook_fixx")]

    write()

    assert [outsider.refusal(name).error for name in ("runbook_fix", "runbook_fixx")] == before
    assert listed(outsider) == []


def test_a_caller_needs_the_level_on_every_node_even_for_a_dry_run_and_learns_of_no_other(web):
    write()
    reader, partial = Agent(rows.project()), Agent(web[1], level="operate")

    for dry_run in (True, False):
        assert reader.refusal("runbook_fix", dry_run=dry_run).error["required_level"] == "operate"
        assert partial.refusal("runbook_fix", dry_run=dry_run).message.endswith("with node_ids: web-2.")
        assert partial.refusal("runbook_fix", dry_run=dry_run, node_ids=["web-1"]).kind == "forbidden"
    assert targets(partial, node_ids=["web-2"]) == ["web-2"]
    assert not Job.objects.exists()


def test_node_ids_only_narrow(web, agent):
    write(), rows.local_node("db-1")

    assert "does not run on db-1" in agent.refusal("runbook_fix", node_ids=["web-1", "db-1"]).message
    assert "is empty" in agent.refusal("runbook_fix", node_ids=[]).message


def test_it_follows_tags_and_never_leaves_its_project(web):
    everywhere, other = Agent.with_everything(), rows.project("other")
    rows.local_node("theirs", project=other, tags=["web"])
    app = rows.app()
    write(), write("listed", run_on={"nodes": ["web-1", "web-2"]}), write("of_app", run_on={"app": app.name})
    assert targets(everywhere) == ["web-1", "web-2", "web-3"]

    rows.local_node("web-4", tags=["web"])
    Node.objects.filter(name="web-1").update(project=other)
    Node.objects.filter(name="web-3").update(enable=False)
    app.project = other
    app.save()

    assert targets(everywhere) == ["web-2", "web-4"]
    assert "Skipped 1 of its nodes: disabled" in everywhere.invoke("runbook_fix", dry_run=True)["message"]
    assert targets(everywhere, "runbook_listed") == ["web-2"]
    assert "does not run on web-1" in everywhere.refusal("runbook_listed", node_ids=["web-1"]).message
    assert "nowhere to run" in everywhere.refusal("runbook_of_app").message
    assert listed(Agent(web[0], app, level="shell")) == []


def test_lists_of_actions_select_runbooks_by_name_or_module(web):
    write(), write("other")
    limited = Agent(rows.project(), level="operate", actions="runbook_fix, node")
    by_module = Agent(rows.project(), level="operate", actions="runbook")

    assert (listed(limited), listed(by_module)) == (["runbook_fix"], ["runbook_fix", "runbook_other"])
    assert limited.refusal("runbook_other").kind == "forbidden"
    Switches.objects.update(action_set="node, runbook_other")
    assert "disabled on this server" in by_module.refusal("runbook_fix").message
    with pytest.raises(ValidationError, match="Did you mean 'runbook'"):
        validate_action_set("runbooks")


def test_other_actions_never_query_runbooks(web, agent):
    write()
    with counted_queries() as queries:
        agent.invoke("node_search", keyword="web")
    assert queries
    assert not [query for query in queries if "runbook" in str(query[1])]
