"""What could keep a plan from going back, or make it say something untrue about that."""

import pytest

from stardust_mcp.access import tokens
from stardust_mcp.access.scope import Level
from stardust_mcp.changes.models import Change
from stardust_mcp.fleet.models import Node
from stardust_mcp.jobs.models import Job
from stardust_mcp.protocol.failures import TimedOut
from stardust_mcp.runbooks.models import Runbook
from stardust_mcp.sdk import AffectedResources, Escalate, Need, Preview, schema
from tests.plans.site import NOTHING_FOUND, UNCHANGED, ended, run, statuses, step, submit
from tests.support import rows
from tests.support.agent import Agent

pytestmark = pytest.mark.usefixtures("worker")

ON_A_NODE = {
    "input_schema": schema.params("node_id", node_id=schema.ref("node")),
    "needs": [Need(Node, "node_id")],
    "level": Level.OPERATE,
}


def test_a_revert_that_waits_for_the_plan_does_not_hold_up_its_way_back(site, agent):
    plan = submit(agent, site.edit(), site.pause(), NOTHING_FOUND)
    site.wait_for("pause")
    colleague = Agent(site.node.project, level="operate")
    revert = colleague.invoke("change_revert", change_id=Change.objects.get().pk, timeout=0)
    assert f"It waits for plan {plan['plan_id']}" in revert["message"]
    site.open_gate()

    assert (ended(plan)["status"], site.state) == ("reverted", UNCHANGED)
    assert "reverts that change itself" in Job.objects.get(pk=revert["job_id"]).message


@pytest.mark.slow
def test_resetting_the_token_does_not_cancel_the_way_back(site, agent):
    warm = site.runbook("warm")
    Runbook.objects.update(undo=f"echo undoing >>{site.journal}; {site.until_gate}; echo undone >>{site.journal}")
    plan = submit(agent, warm, NOTHING_FOUND)
    site.wait_for("undoing")

    tokens.reset(agent.token)

    assert Job.objects.get(is_plan_undo=True).cancelled_by == ""
    site.open_gate()
    assert (ended(plan)["status"], site.ran) == ("reverted", ["warm", "undoing", "undone"])


@pytest.mark.slow
def test_a_full_queue_does_not_refuse_the_job_of_a_running_plan(site, agent, monkeypatch):
    monkeypatch.setattr("stardust_mcp.jobs.queue.MAX_OPEN", 1)

    assert run(agent, site.edit())["status"] == "succeeded"


def test_a_step_that_turns_out_to_change_something_is_accounted_for(site, agent, add_action):
    def repair(call):
        if call.auth.level == Level.READ:
            raise Escalate(Level.OPERATE, "It is broken.")
        call.record_change("Repaired it", nodes=call.many(Node))
        return {}

    add_action(repair, **ON_A_NODE | {"level": Level.READ})

    plan = run(agent, step("repair", node_id="web-1"), NOTHING_FOUND)

    assert plan["status"] == "failed"
    assert "Step 1 (repair) stays in effect" in plan["message"]


def test_a_step_that_timed_out_is_not_said_to_have_changed_nothing(site, agent, add_action):
    def flag_on(call):
        raise TimedOut("The flag server did not answer.")

    add_action(flag_on, **ON_A_NODE, preview_change=lambda self, call: Preview("Switch it on", revertible=True))

    plan = run(agent, step("flag_on", node_id="web-1"))

    assert plan["status"] == "failed"
    assert "It may have run in part or in full" in plan["message"]


def test_a_step_whose_change_is_not_on_record_is_named(site, agent, add_action):
    def flag_on(call):
        return {}

    add_action(flag_on, **ON_A_NODE, preview_change=lambda self, call: Preview("Switch it on", revertible=True))

    plan = run(agent, step("flag_on", node_id="web-1"), NOTHING_FOUND)

    assert "Step 1 (flag_on) recorded no change, so nothing of it was reverted." in plan["message"]


@pytest.fixture
def restarted(site, add_action):
    """The nodes that the action `bounce`, a restart of all with the tag `web`, has been run on."""
    names = []

    def bounce(call):
        names.extend(node.name for node in call.affected.resources)
        call.record_change("Restarted", nodes=call.affected.resources)
        return {}

    add_action(
        bounce,
        level=Level.OPERATE,
        affects=lambda self, call: AffectedResources([node for node in call.visible(Node) if "web" in node.tags]),
        repeats_after_revert=lambda self, params: True,
    )
    return names


def test_a_restart_is_not_said_to_have_changed_nothing(agent, restarted):
    plan = run(agent, step("bounce"), NOTHING_FOUND)

    assert (plan["status"], restarted) == ("reverted", ["web-1"])
    assert "Step 1 (bounce) is a restart or a reload: what it started keeps running" in plan["message"]
    assert "Nothing stays changed" not in plan["message"]


def test_the_restart_on_the_way_back_reaches_no_node_that_the_step_did_not(site, agent, restarted):
    Node.objects.create(name="theirs", kind="local", project=rows.project("other"), tags=["web"])

    plan = run(agent, site.config(), step("bounce"), NOTHING_FOUND)

    assert (statuses(plan), restarted) == (("revert_failed", ["reverted", "revert_failed", "failed"]), ["web-1"])
    assert "theirs" not in str(plan)
