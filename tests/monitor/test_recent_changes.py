from datetime import timedelta

import pytest
from django.utils import timezone

from stardust_mcp.monitor.models import Alarm
from stardust_mcp.releases.models import DeploySet, History, Install
from tests.monitor.spans import span
from tests.support import rows
from tests.support.agent import Agent


@pytest.fixture
def node(app):
    return rows.local_node("web-1")


@pytest.fixture
def events(app, node):
    deploy = DeploySet.objects.create(name="web", app=app)
    Install.objects.create(deploy=deploy, node=node)
    for action, success in (("build", True), ("install", True), ("restart", False)):
        History.objects.create(deploy=deploy, node=node, action=action, success=success, version="1.2", actor_name="ci")
    publisher = Agent(app, level="operate", name="tuner")
    publisher.invoke("config_set", app_id=app.pk, configs={"POOL_SIZE": "one-connection"}, publish=True)
    Alarm.objects.create(category="disk_full", key="1", name="Disk full", node=node)
    Alarm.objects.create(category="disk_full", key="2", name="Elsewhere", node=rows.local_node("other"))
    Alarm.objects.filter(key="1").update(status="Recovered", end_time=timezone.now())


def kinds(agent, **params):
    return [record["kind"] for record in agent.invoke("recent_changes", **params)["records"]]


def test_one_timeline_newest_first(events, app, agent):
    page = agent.invoke("recent_changes", app_id="checkout")

    assert [(record["summary"], record["who"]) for record in page["records"]] == [
        ("Ended: Disk full", None),
        ("Alarm: Disk full", None),
        ("Config version 1 of checkout published", "tuner"),
        ("Restart of web 1.2 on web-1 failed", "ci"),
        ("Install of web 1.2 on web-1", "ci"),
    ]
    assert "POOL_SIZE" in page["records"][2]["detail"]
    assert "one-connection" not in str(page)


def test_it_pages_across_its_sources(events, agent):
    page = agent.invoke("recent_changes", page=2, page_size=2)

    assert (page["total"], [record["kind"] for record in page["records"]]) == (6, ["alarm", "config"])


def test_the_range_is_the_last_day_by_default(events, agent):
    History.objects.filter(action="install").update(create_time=timezone.now() - timedelta(hours=25))

    assert "install" not in kinds(agent)
    assert kinds(agent, start="2d", end="1h") == ["install"]


def test_each_grant_sees_its_own_part(events, app, node):
    assert kinds(Agent(app)) == ["config", "restart"]
    assert kinds(Agent(node)) == ["recovery", "alarm"]


def test_from_checkout_is_slow_to_the_change_before_it_in_four_calls(events, sender, agent):
    slow = span("POST /pay", 2100)
    sender.send(span("GET /", 8), slow, span("wait for a connection", 2000, parent=slow))

    (found,) = agent.tool("search_resources", keyword="checkout", resource_type="app")["apps"]
    operation = agent.invoke("monitor_trace_search", app_id=found["id"])["records"][0]
    trace = agent.invoke("monitor_trace_get", trace_id=operation["sample_trace_ids"][0])
    changes = agent.invoke("recent_changes", app_id=found["id"])["records"]

    assert operation["name"] == "POST /pay"
    assert max(trace["spans"], key=lambda each: each["own_cost"])["name"] == "wait for a connection"
    assert any("POOL_SIZE" in change["detail"] for change in changes)
