"""An empty result says why, from what the token may see and nothing else."""

from datetime import timedelta

import pytest
from django.utils import timezone

from stardust_mcp.catalog.models import App, ServiceProvider
from stardust_mcp.dispatch import registry
from stardust_mcp.fleet.models import Health, Project
from stardust_mcp.monitor.models import Alarm, Figure
from stardust_mcp.releases.models import DeploySet
from tests.support import rows
from tests.support.agent import Agent
from tests.support.world import MARK, World

LISTS = {
    "app_list_online": {"keyword": "nothing"},
    "app_search_service": {"keyword": "nothing"},
    "deploy_list": {"keyword": "nothing"},
    "deploy_list_history": {"action": "stop", "success": False},
    "deploy_list_nodes": {"enable": False},
    "deploy_list_versions": {"version": "nothing"},
    "gateway_list_clusters": {"keyword": "nothing"},
    "gateway_list_routes": {"keyword": "nothing"},
    "get_audit_log": {"key": "no such text"},
    "monitor_alarm_list": {"keyword": "nothing"},
    "monitor_trace_search": {"min_error": 99},
    "node_search": {"keyword": "nothing"},
}


@pytest.fixture
def world(db):
    return World(Agent.with_everything(rate=0))


def why(agent, action, /, **params):
    result = agent.invoke(action, **params)
    assert result["records"] == []
    return result["message"]


def test_a_list_that_its_filters_emptied_says_how_many_there_are(world):
    world.owner.tool("list_authorized_resources")
    for name, filters in LISTS.items():
        params = world.params(registry.actions[name])
        whole = world.owner.invoke(name, **params)
        total = whole["total"] + (name == "get_audit_log")
        assert "message" not in whole, name
        assert why(world.owner, name, **params | filters).endswith(f"Without them, the total is {total}."), name
    assert why(world.owner, "node_search", keyword="", page=3).endswith("The last is page 1.")


@pytest.mark.parametrize("has_rows", [False, True], ids=["an empty project", "a project with a node and an app"])
def test_another_projects_rows_change_no_message(db, has_rows):
    own = rows.project("own")
    if has_rows:
        rows.local_node(project=own), rows.app(project=own)
    agent = Agent(own, rate=0)
    calls = {name: LISTS[name] for name in LISTS if name != "get_audit_log" and not name.startswith("deploy_list_")}
    calls |= {"node_list_online": {}, "app_resolve_service": {"service_name": f"{MARK}-servic"}}

    def messages():
        found = {name: why(agent, name, **params) for name, params in calls.items()}
        return found | {"search": agent.tool("search_resources", keyword=MARK)["message"]}

    before = messages()
    World(Agent())

    assert messages() == before
    assert (
        before["node_search"] == "No node is in your scope. A grant on an app does not cover its nodes."
    ) != has_rows


def test_what_never_happened_is_told_apart(world):
    agent, app = world.owner, rows.app("quiet", project=world[Project])
    DeploySet.objects.create(name="new", app=app)

    assert why(agent, "monitor_trace_search", app_id="quiet").startswith("This app has never sent a trace")
    assert "never been published" in why(agent, "config_get", app_id="quiet")
    assert "never been published" in why(agent, "config_history", app_id="quiet")
    assert "no targets" in why(agent, "deploy_list_nodes", deploy_id="new")
    assert "deploy_compile builds one" in why(agent, "deploy_list_versions", deploy_id="new")
    assert "no record" in why(agent, "deploy_list_history", deploy_id="new")
    assert "sends heartbeats" in why(Agent(app), "app_list_online")
    assert "Only a grant on its project" in why(Agent(world[App]), "deploy_list")
    assert "no earlier call" in why(Agent(), "get_audit_log")

    agent.invoke("config_set", app_id="quiet", configs={"A": "1"}, scope="eu", publish=True)
    assert "another scope" in why(agent, "config_get", app_id="quiet")


def test_what_lies_outside_the_range_is_dated(world):
    long_ago = timezone.now() - timedelta(days=20)
    Figure.objects.update(start_time=long_ago)
    Figure.objects.filter(kind="minute").delete()
    Alarm.objects.update(start_time=long_ago, end_time=long_ago, status=Alarm.Status.RECOVERED)

    assert f"latest are for the day from {long_ago:%Y-%m-%d}" in why(world.owner, "monitor_trace_search")
    assert f"last traces came on {long_ago:%Y-%m-%d}" in why(world.owner, "monitor_trace_search", kind="minute")
    assert f"latest began at {long_ago:%Y-%m-%d}" in why(world.owner, "monitor_alarm_list")


def test_nodes_that_are_not_online_are_counted(world):
    Health.objects.update(status=Health.Status.OFFLINE)
    assert why(world.owner, "node_list_online").startswith("Every matching node (1) is offline")
    assert "online or not" in why(world.owner, "node_list_online", keyword="nothing")


def test_a_service_that_resolves_to_nothing_says_why(world):
    name = world[ServiceProvider].service.name

    def resolve(**params):
        return why(world.owner, "app_resolve_service", **{"service_name": name, **params})

    assert f"Did you mean '{name}'?" in resolve(service_name=name[:-1])
    assert "min_version, tag and scope" in resolve(tag="nothing")
    ServiceProvider.objects.update(enable=False)
    assert resolve().startswith("None of its providers gets traffic: 1 ")
