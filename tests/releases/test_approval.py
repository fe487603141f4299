import pytest

from stardust_mcp.access import approvals
from stardust_mcp.access.principal import for_operator
from stardust_mcp.access.scope import Level
from stardust_mcp.catalog.models import App
from stardust_mcp.core.actor import Actor, ActorKind
from stardust_mcp.fleet.models import Node
from stardust_mcp.releases.models import Install, Job, Pipeline
from tests.releases.calls import finish, publish, roll_out, upload
from tests.support import rows

PERSON = Actor(ActorKind.COMMAND_LINE, "operator")


@pytest.fixture
def protected(shop):
    Node.objects.update(approval=Level.OPERATE)
    upload(shop, "one")
    return shop


def ask(agent, action="deploy_rollout", **params):
    refusal = agent.refusal(action, **params or {"deploy_id": "checkout"})
    assert refusal.kind == "approval_required"
    return refusal.error["approval_id"]


@pytest.mark.parametrize(
    ("action", "params"),
    [
        ("deploy_compile", {"deploy_id": "checkout"}),
        ("deploy_install", {"deploy_id": "checkout", "node_id": "web-1"}),
        ("deploy_rollout", {"deploy_id": "checkout"}),
        ("deploy_rollback", {"deploy_id": "checkout"}),
        ("pipeline_trigger", {"pipeline_id": "main"}),
        ("app_start", {"app_id": "checkout"}),
        ("app_stop", {"app_id": "checkout"}),
        ("app_restart", {"app_id": "checkout"}),
        ("app_send_command", {"app_id": "checkout", "command": "flush"}),
        ("app_send_command", {"app_id": "checkout", "command": "for-pollers"}),
    ],
)
def test_every_way_to_a_protected_node_needs_approval(protected, agent, action, params):
    Pipeline.objects.create(name="main", deploy=protected.deploy, build_node=rows.local_node("open"), auto_deploy=True)
    Install.objects.update(previous_version=protected.deploy.versions.get())
    App.objects.update(commands={"flush": "true"})

    assert ask(agent, action, **params)
    assert not Job.objects.exists()


def test_a_plan_can_be_seen_without_approval(protected, agent):
    assert roll_out(agent, dry_run=True)["version"] == "1"


@pytest.mark.parametrize("change", ["version", "config", "nodes"])
def test_an_approval_does_not_hold_once_the_call_resolves_to_something_else(protected, agent, change):
    approved = ask(agent)
    approvals.decide(for_operator(PERSON), approved, approve=True)

    if change == "version":
        upload(protected, "two")
    elif change == "config":
        publish(agent, COLOUR="red")
    else:
        Install.objects.create(deploy=protected.deploy, node=rows.local_node("new"), directory="/dev/null/new")

    assert ask(agent) != approved


def test_an_approved_rollout_runs(protected, worker, agent):
    approvals.decide(for_operator(PERSON), ask(agent), approve=True)

    assert finish(agent, roll_out(agent, timeout=0))["status"] == "succeeded"
    assert protected.editions() == ["one"]


def test_a_config_published_after_the_approval_does_not_ride_along(protected, agent, request):
    approvals.decide(for_operator(PERSON), ask(agent), approve=True)
    job = roll_out(agent, timeout=0)
    publish(agent, COLOUR="red")
    request.getfixturevalue("worker")

    assert "approval was for config version 0" in finish(agent, job)["message"]
    assert protected.editions() == [None]


def test_a_node_that_is_protected_after_the_call_stops_the_job(shop, agent, request):
    upload(shop, "one")
    job = roll_out(agent, timeout=0)
    Node.objects.update(approval=Level.OPERATE)
    request.getfixturevalue("worker")

    assert "needs a person's approval" in finish(agent, job)["message"]
    assert shop.editions() == [None]
