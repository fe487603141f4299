"""An approved window spares further approvals, within its bounds and no further."""

from datetime import timedelta

import pytest
from django.utils import timezone

from stardust_mcp.access import approvals
from stardust_mcp.access.models import Approval
from stardust_mcp.access.principal import for_operator
from stardust_mcp.access.scope import Level
from stardust_mcp.audit.models import Entry
from stardust_mcp.fleet.models import Node
from stardust_mcp.releases.models import DeploySet, Install
from tests.plans.site import PERSON, Site, decide, finish, run, statuses, submit
from tests.support import rows
from tests.support.agent import Agent, Refused


@pytest.fixture
def site(db, tmp_path):
    made = Site(tmp_path)
    yield made
    made.open_gate()


@pytest.fixture
def agent(site):
    return Agent(site.node.project, level="shell", approval=Level.OPERATE, rate=0)


def ask(agent, level="operate", **params):
    return agent.invoke("access_request", **{"minutes": 30, "level": level, "reason": "Checkout is down."} | params)


def opened(agent, level="operate", **params):
    return decide(ask(agent, level, **params))


def is_held(agent, step):
    try:
        agent.invoke(step["action"], **step["params"] | ({} if step["action"] == "config_set" else {"timeout": 0}))
    except Refused as refused:
        assert refused.kind == "approval_required", refused
        return True
    return False


def command(node="web-1"):
    return {"action": "node_send_command", "params": {"node_id": node, "command": "true"}}


def test_a_window_opens_with_the_approval_and_closes_with_its_time(site, agent):
    asked = ask(agent, "shell", node_ids=["web-1"])
    assert (asked["status"], ask(agent, "shell", node_ids=["web-1"])["approval_id"]) == (
        "pending",
        asked["approval_id"],
    )
    assert is_held(agent, command())

    window = decide(asked)

    assert window.expire_time - window.decided_at == timedelta(minutes=30)
    assert [is_held(agent, command()) for _ in range(2)] == [False, False]
    row = Entry.objects.filter(action="node_send_command").latest("pk")
    assert (window.label in row.resources.split(), row.approver) == (True, "alice")
    Approval.objects.filter(pk=window.pk).update(expire_time=timezone.now())
    assert is_held(agent, command())


def test_a_window_covers_its_own_token_level_and_resources_alone(site, agent):
    rows.local_node("web-2")
    opened(agent, node_ids=["web-1"])
    colleague = Agent(site.node.project, level="shell", approval=Level.OPERATE)

    assert not is_held(agent, site.edit())
    assert not is_held(agent, site.runbook("warm"))
    assert is_held(colleague, site.edit())
    assert is_held(agent, command())
    assert is_held(agent, site.config())
    assert is_held(agent, site.runbook("drop", approval=True))
    Node.objects.filter(name="web-2").update(tags=["web"])
    assert is_held(agent, {"action": "runbook_warm", "params": {}})


def test_an_apps_window_reaches_its_nodes_only_through_the_app(site, agent):
    deploy = DeploySet.objects.create(name="checkout", app=site.app, start_command="true")
    Install.objects.create(deploy=deploy, node=site.node, directory="/srv/checkout")
    window = opened(agent, "shell", app_ids=["checkout"])
    restart = {"action": "app_restart", "params": {"app_id": "checkout"}}
    through_app = site.edit()
    del through_app["params"]["node_id"]
    through_app["params"]["app_id"] = "checkout"

    assert set(window.targets.values()) == {"checkout", "web-1"}
    assert not is_held(agent, site.config())
    assert not is_held(agent, restart)
    assert is_held(agent, command())
    assert is_held(agent, through_app)
    Install.objects.create(deploy=deploy, node=rows.local_node("web-2"), directory="/srv/checkout")
    assert is_held(agent, restart)


def test_a_window_needs_the_grant_and_something_to_cover(site):
    operator = Agent(site.node, level="operate")
    request = {"minutes": 30, "level": "operate", "reason": "Why", "node_ids": ["web-1"]}

    assert operator.refusal("access_request", **request | {"level": "shell"}).kind == "forbidden"
    assert operator.refusal("access_request", **request | {"app_ids": ["checkout"]}).kind == "forbidden"
    assert "at most 240" in operator.refusal("access_request", **request | {"minutes": 241}).message
    assert "node_ids or app_ids" in operator.refusal("access_request", **request | {"node_ids": []}).message
    assert not Approval.objects.exists()


@pytest.mark.parametrize("ending", ["revoke", "withdraw", "regrant", "move"])
def test_a_window_ends_at_once(site, agent, ending):
    other = rows.project("other")
    agent.grant(other, "shell")
    window = opened(agent, "shell", node_ids=["web-1"])
    assert not is_held(agent, command())
    if ending == "revoke":
        approvals.revoke(for_operator(PERSON), window.pk)
    elif ending == "withdraw":
        assert agent.invoke("approval_cancel", approval_id=window.pk)["cancelled"]
    elif ending == "regrant":
        agent.token.grants.get(resource_id=other.pk).delete()
    else:
        Node.objects.update(project=other)

    assert is_held(agent, command())


def test_a_plan_in_a_window_is_not_held_and_stops_when_the_window_is_revoked(site, agent, worker):
    window = opened(agent, node_ids=["web-1"])
    assert run(agent, site.runbook("warm"))["status"] == "succeeded"
    assert submit(agent, site.edit(), site.config())["status"] == "held"
    plan = submit(agent, site.edit(), site.waiting_runbook(), site.runbook("never"))
    site.wait_for("wait")
    approvals.revoke(for_operator(PERSON), window.pk)
    site.open_gate()

    assert statuses(finish(agent, plan)) == ("reverted", ["reverted", "reverted", "failed"])
    assert site.ran == ["warm", "wait", "-wait"]


def test_the_agent_reads_the_note_and_can_withdraw_a_request(site, agent):
    first, second = (agent.refusal("node_send_command", node_id="web-1", command=text).error for text in "ab")
    decide(first, note="Only this once.")

    assert agent.invoke("approval_get", approval_id=first["approval_id"])["note"] == "Only this once."
    assert agent.invoke("approval_cancel", approval_id=second["approval_id"])["status"] == "cancelled"
    assert not agent.invoke("approval_cancel", approval_id=second["approval_id"])["cancelled"]
    assert not approvals.pending().exists()
