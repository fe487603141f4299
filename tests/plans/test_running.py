"""Plans on a real worker: the way forward, and the way back."""

from datetime import timedelta
from functools import partial

import pytest
from django.utils import timezone

from stardust_mcp.access.models import Approval, Grant, Token
from stardust_mcp.access.scope import Level
from stardust_mcp.audit.models import Entry
from stardust_mcp.changes.models import Change
from stardust_mcp.configs import published
from stardust_mcp.core.models import Notification, Receiver
from stardust_mcp.fleet.models import Command, Node
from stardust_mcp.jobs import queue
from stardust_mcp.jobs.models import Job
from stardust_mcp.plans import tasks
from stardust_mcp.plans.models import Plan
from stardust_mcp.runbooks.models import Runbook
from stardust_mcp.sdk import Need, Preview, schema
from tests.plans.site import (
    CHANGED,
    NOTHING_FOUND,
    UNCHANGED,
    decide,
    ended,
    finish,
    run,
    search,
    statuses,
    step,
    submit,
)
from tests.support import rows
from tests.support.agent import Agent

pytestmark = pytest.mark.usefixtures("worker")

slow = partial(pytest.param, marks=pytest.mark.slow)


def test_one_approval_runs_every_step_and_each_is_in_the_audit(site, held_agent):
    found = search({"required": ["total"], "properties": {"total": {"const": 1}}})
    held = submit(held_agent, site.edit(), site.config(), site.runbook("warm"), found, reason="It is exhausted.")
    assert site.state == UNCHANGED
    decide(held, note="Go ahead.")

    plan = finish(held_agent, held)

    assert statuses(plan) == ("succeeded", ["succeeded"] * 4)
    assert (site.state, site.ran, plan["note"]) == (CHANGED, ["warm"], "Go ahead.")
    assert plan["steps"][2]["result"]["nodes"][0]["exit_code"] == 0
    assert Approval.objects.get().status == "used"
    calls = Entry.objects.filter(tool="plan", kind="call", resources__contains=f"plan:{held['plan_id']}").order_by("pk")
    assert [(row.action, row.approver, row.token_id) for row in calls] == [
        (each["action"], "alice", held_agent.token.pk) for each in plan["steps"]
    ]
    assert set(Change.objects.values_list("approver", "reason")) == {("alice", "It is exhausted.")}


@pytest.mark.slow
def test_a_failing_last_step_restores_the_earlier_ones_last_first(site, agent):
    steps = [site.edit(), site.config(), site.runbook("one"), site.runbook("two"), site.edit("idle 1", "idle 2")]

    plan = run(agent, *steps, NOTHING_FOUND, search())

    assert statuses(plan) == ("reverted", [*["reverted"] * 5, "failed", "skipped"])
    assert "Step 6 (node_search) failed: Its result does not satisfy expect: at $.total" in plan["message"]
    assert (site.state, site.file.read_text()) == (UNCHANGED, "size 10\nidle 1\n")
    assert site.ran == ["one", "two", "-two", "-one"]


def test_a_step_whose_own_result_is_not_as_expected_is_reverted_too(site, agent):
    plan = run(agent, site.config() | {"expect": {"properties": {"app_name": {"pattern": "^(x+)+$"}}}})

    assert (statuses(plan), site.state) == (("reverted", ["failed"]), UNCHANGED)


@pytest.mark.slow
def test_an_expectation_of_a_key_that_is_not_there_is_named(site, agent):
    plan = run(agent, search({"properties": {"totl": {"const": 0}}}))

    assert plan["status"] == "succeeded"
    assert "has no totl in its result" in plan["message"]


@pytest.mark.slow
def test_what_stays_changed_is_named(site, agent):
    without_undo = run(agent, site.config(), site.runbook("purge", undo=False), NOTHING_FOUND)
    assert statuses(without_undo) == ("failed", ["reverted", "succeeded", "failed"])
    assert "Step 2 (runbook_purge) stays in effect, and cannot be undone." in without_undo["message"]

    stopped = run(agent, site.config(), NOTHING_FOUND, on_failure="stop")
    assert statuses(stopped) == ("failed", ["succeeded", "failed"])
    assert "Step 1 (config_set) stays in effect: change_revert undoes it" in stopped["message"]
    assert site.state[1] == "20"


@pytest.mark.slow
def test_a_file_that_someone_changed_meanwhile_is_not_overwritten_on_the_way_back(site, agent):
    meddle = site.runbook("meddle", f"echo mine >>{site.file}")

    plan = run(agent, site.config(), site.edit(), meddle, NOTHING_FOUND)

    assert statuses(plan) == ("revert_failed", ["reverted", "revert_failed", "reverted", "failed"])
    assert site.file.read_text() == "size 20\nidle 1\nmine\n"


@pytest.mark.slow
def test_a_step_waits_for_its_command_and_a_failed_one_is_not_called_undone(site):
    agent = Agent(site.node.project, level="shell")
    command = {"node_id": "web-1", "timeout": 0}
    greet = step("node_send_command", {"properties": {"reply": {"pattern": "^hi"}}}, command="echo hi", **command)
    assert statuses(run(agent, greet)) == ("succeeded", ["succeeded"])

    plan = run(agent, site.config(), step("node_send_command", command="exit 3", **command))

    assert statuses(plan) == ("reverted", ["reverted", "failed"])
    assert "Exit code 3. Reverted: step 1. Step 2 (node_send_command) cannot be undone" in plan["message"]


@pytest.mark.parametrize("what", ["files", *map(slow, ["script", "node_ids", "config"])])
def test_what_changed_after_the_preview_makes_the_plan_stale(site, agent, held_agent, what):
    held = submit(held_agent, site.runbook("warm"), site.edit(), site.config())
    if what == "files":
        site.file.write_text("size 10\nidle 5\n")
    elif what == "script":
        Runbook.objects.update(script=f"echo other >>{site.journal}")
    elif what == "node_ids":
        Node.objects.create(name="web-2", kind="local", project=site.node.project, tags=["web"])
    else:
        agent.invoke("config_set", app_id="checkout", configs={"OTHER": "1"}, publish=True)
    decide(held)

    plan = finish(held_agent, held)

    assert statuses(plan) == ("stale", ["skipped"] * 3)
    assert "changed after the preview" in plan["message"]
    assert (site.state, site.ran) == (UNCHANGED, [])


@pytest.mark.slow
def test_a_script_or_a_file_that_changes_during_the_plan_is_not_run(site, agent):
    plan = submit(agent, site.waiting_runbook(), site.runbook("warm"))
    site.wait_for("wait")
    Runbook.objects.filter(name="warm").update(script=f"echo other >>{site.journal}")
    site.open_gate()
    assert (statuses(finish(agent, plan)), site.ran) == (("reverted", ["reverted", "failed"]), ["wait", "-wait"])

    plan = run(agent, site.runbook("meddle", f"echo mine >>{site.file}"), site.edit())
    assert "changed after the preview: files" in plan["message"]
    assert site.state == UNCHANGED


@pytest.mark.parametrize(
    "take_away",
    [
        lambda: Token.objects.update(enable=False),
        slow(lambda: Grant.objects.update(level=Level.READ)),
        slow(lambda: Token.objects.update(approval=Level.OPERATE)),
    ],
    ids=["disabled", "grant", "approval"],
)
def test_a_token_that_loses_its_rights_stops_the_plan_and_the_way_back_still_runs(site, agent, take_away):
    plan = submit(agent, site.edit(), site.config(), site.waiting_runbook(), site.runbook("never"))
    site.wait_for("wait")
    assert site.state == CHANGED
    take_away()
    site.open_gate()

    assert statuses(ended(plan)) == ("reverted", ["reverted", "reverted", "reverted", "failed"])
    assert (site.state, site.ran) == (UNCHANGED, ["wait", "-wait"])
    assert Entry.objects.filter(tool="plan", action="runbook_never").get().outcome != "ok"


def test_a_step_cannot_rise_above_the_level_that_was_approved(site, tmp_path):
    (tmp_path / "private").write_text("unapproved words")
    agent = Agent(site.node.project, level="shell", approval=Level.OPERATE)
    held = submit(
        agent,
        site.config(),
        step("remote_files", operation="read", remotePath=str(tmp_path / "private"), target="web-1"),
    )
    decide(held)

    plan = finish(agent, held)

    assert statuses(plan) == ("reverted", ["reverted", "failed"])
    assert "approval at level shell" in plan["message"]
    assert "unapproved words" not in str(plan)


@pytest.mark.slow
def test_a_cancel_stops_the_running_step_and_reverts_the_others(site, held_agent):
    held = submit(held_agent, site.edit(), site.waiting_runbook(), site.config(), on_failure="stop")
    decide(held)
    site.wait_for("wait")

    plan = held_agent.invoke("plan_cancel", plan_id=held["plan_id"], timeout=90)

    assert (plan["cancelled"], statuses(plan)) == (True, ("cancelled", ["reverted", "cancelled", "skipped"]))
    assert (site.state, site.ran) == (UNCHANGED, ["wait", "-wait"])


@pytest.mark.slow
def test_a_cancel_kills_the_steps_command_and_says_that_it_may_have_run(site):
    agent = Agent(site.node, level="shell")
    plan = submit(agent, step("node_send_command", node_id="web-1", command=f"echo began >>{site.journal}; sleep 600"))
    site.wait_for("began")

    plan = agent.invoke("plan_cancel", plan_id=plan["plan_id"], timeout=90)

    assert (plan["status"], Command.objects.get().status) == ("cancelled", "cancelled")
    assert "Step 1 (node_send_command)" in plan["message"]
    assert "Nothing stays changed" not in plan["message"]


@pytest.mark.parametrize("shared", [slow("file"), "app"])
def test_plans_that_touch_the_same_file_or_app_do_not_interleave(site, agent, shared):
    change = site.edit() if shared == "file" else site.config()
    back = site.edit("idle 1", "idle 2") if shared == "file" else site.config("30")
    first = submit(agent, change, site.pause(), NOTHING_FOUND)
    site.wait_for("pause")
    second = submit(agent, back, title="Another")
    elsewhere = run(agent, site.config() if shared == "file" else site.edit(), title="Elsewhere")
    assert elsewhere["status"] == "succeeded"
    assert not queue.due().exists()
    assert Plan.objects.get(pk=second["plan_id"]).started_time is None
    site.open_gate()

    assert finish(agent, first)["status"] == "reverted"
    # It was previewed while the first plan's change was in place.
    assert finish(agent, second)["status"] == "stale"
    assert Plan.objects.get(pk=second["plan_id"]).started_time >= Plan.objects.get(pk=first["plan_id"]).finished_time


@pytest.mark.slow
def test_a_single_edit_waits_for_the_plan_that_has_its_node(site, agent):
    plan = submit(agent, site.waiting_runbook(), site.runbook("after"))
    site.wait_for("wait")
    edit = agent.invoke("file_edit", **site.edit()["params"], timeout=0)
    assert not queue.due().exists()
    site.open_gate()

    assert agent.invoke("job_get", job_id=edit["job_id"], timeout=90)["status"] == "succeeded"
    assert Job.objects.get(pk=edit["job_id"]).started_time >= Plan.objects.get(pk=plan["plan_id"]).finished_time


def test_an_outside_action_is_previewed_and_undone_through_the_sdk(site, agent, add_action):
    flags = {"beta": False}

    def flag_on(call):
        call.record_change("Switched beta on", nodes=call.many(Node), undo={"beta": flags["beta"]})
        flags["beta"] = True
        return {}

    add_action(
        flag_on,
        level=Level.OPERATE,
        input_schema=schema.params("node_id", node_id=schema.ref("node")),
        needs=[Need(Node, "node_id")],
        preview_change=lambda self, call: Preview("Switch beta on", revertible=True),
        revert_change=lambda self, revert: flags.update(revert.undo),
    )

    plan = run(agent, step("flag_on", node_id="web-1"), NOTHING_FOUND)

    assert (statuses(plan), flags) == (("reverted", ["reverted", "failed"]), {"beta": False})
    assert (plan["steps"][0]["preview"], plan["steps"][0]["revertible"]) == ("Switch beta on", True)


def test_what_somebody_stages_between_two_steps_is_not_published(site, agent):
    plan = submit(agent, site.config(), site.pause(), site.config("30"))
    site.wait_for("pause")
    agent.invoke("config_set", app_id="checkout", configs={"UNSEEN": "1"})
    site.open_gate()

    assert statuses(finish(agent, plan)) == ("reverted", ["reverted", "succeeded", "failed"])
    assert "UNSEEN" not in published.environment(site.app, "").variables


@pytest.mark.slow
def test_a_plan_can_discard_what_is_staged_and_then_publish_twice(site, agent):
    agent.invoke("config_set", app_id="checkout", configs={"LEFT_OVER": "1"})

    plan = run(agent, step("config_discard", app_id="checkout"), site.config(), site.config("30"))

    assert plan["status"] == "succeeded"
    assert published.environment(site.app, "").variables == {"POOL": "30"}


@pytest.mark.slow
def test_a_discard_does_not_take_along_what_was_staged_after_the_preview(site, agent, held_agent):
    held = submit(held_agent, step("config_discard", app_id="checkout"))
    agent.invoke("config_set", app_id="checkout", configs={"UNSEEN": "1"})
    decide(held)

    assert finish(held_agent, held)["status"] == "stale"


def test_a_node_that_moved_to_another_team_makes_the_plan_stale(site):
    agent = Agent(site.node, level="operate", approval=Level.OPERATE)
    held = submit(agent, site.edit())
    Node.objects.update(project=rows.project("other"))
    decide(held)

    assert (finish(agent, held)["status"], site.state) == ("stale", UNCHANGED)


def test_one_token_cannot_fill_the_worker_with_plans(site, agent, monkeypatch):
    monkeypatch.setattr("stardust_mcp.jobs.tasks.MAX_RUNNING_PLANS", 2)
    monkeypatch.setattr(queue, "MAX_RUNNING_PLANS_OF_CALLER", 1, raising=False)
    submit(agent, site.pause())
    second = submit(agent, step("pause"), title="Another")

    others = submit(Agent(site.node.project, level="operate"), site.config(), timeout=20)

    assert (others["status"], site.ran) == ("succeeded", ["pause"])
    assert "It has not begun" in agent.invoke("plan_get", plan_id=second["plan_id"])["message"]
    site.open_gate()
    assert finish(agent, second)["status"] == "succeeded"


@pytest.mark.slow
def test_people_hear_once_of_a_plan_that_holds_its_nodes_for_long(site, agent):
    Receiver.objects.create(name="pager", url="json://127.0.0.1:1")
    plan = submit(agent, site.config(), site.pause())
    site.wait_for("pause")
    tasks.report_slow_plans()
    assert not Notification.objects.exists()
    Plan.objects.update(started_time=timezone.now() - timedelta(hours=1))

    tasks.report_slow_plans()
    tasks.report_slow_plans()

    assert "Step 2 (pause)" in Notification.objects.get().body
    site.open_gate()
    assert finish(agent, plan)["message"] == "Every step succeeded."
