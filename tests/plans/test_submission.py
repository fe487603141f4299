"""What is refused, shown and asked before a plan runs."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from stardust_mcp.access import tokens
from stardust_mcp.access.models import Approval
from stardust_mcp.access.scope import Level
from stardust_mcp.audit.models import Entry
from stardust_mcp.core.models import Notification, Receiver
from stardust_mcp.plans import admission
from stardust_mcp.plans.models import Plan
from tests.plans.site import UNCHANGED, decide, search, step, submit
from tests.support import rows
from tests.support.agent import Agent, Refused


def refusal(agent, *steps):
    return agent.refusal("plan_submit", title="Fix", steps=list(steps))


def settled(agent, plan):
    admission.settle(Plan.objects.all())
    return agent.invoke("plan_get", plan_id=plan["plan_id"])


def test_a_bad_plan_is_refused_by_its_cause_and_its_steps_number(site, agent):
    other = rows.local_node("db-1", project=rows.project("other"))
    check = search()
    cases = [
        ([], "invalid_params", "'steps' must have a length of at least 1"),
        ([check] * 21, "invalid_params", "'steps' must have at most 20 items"),
        ([check, step("Plan_Submit", title="x", steps=[check])], "invalid_params", "cannot contain a plan"),
        ([check, step("file_edti")], "not_found", "Step 2 (file_edti): There is no action 'file_edti'."),
        ([step("config_set", app_id="checkout")], "invalid_params", "Step 1 (config_set): Missing required"),
        ([site.edit(), step("node_diagnose", node_id=other.pk)], "forbidden", "Step 2 (node_diagnose): This needs"),
        ([step("node_send_command", node_id="web-1", command="id")], "forbidden", "level shell"),
        ([site.config(), site.edit(old="size 99")], "invalid_params", "Step 2 (file_edit)"),
        ([step("node_search", keyword="x" * 2**21)], "invalid_params", "larger than 2097152 bytes"),
        ([search({"total": 1})], "invalid_params", "cannot use the keyword 'total'"),
        ([search({"not": {"$ref": "http://127.0.0.1:1/"}})], "invalid_params", "keyword '$ref'"),
        ([search({"type": "thing"})], "invalid_params", "no JSON Schema"),
        ([search({"items": {"pattern": "(?=a)"}})], "invalid_params", "no RE2 regular expression"),
    ]

    for steps, kind, cause in cases:
        refused = refusal(agent, *steps)
        assert (refused.kind, cause in refused.message) == (kind, True), refused.message

    assert (Plan.objects.count(), Approval.objects.count(), site.state) == (0, 0, UNCHANGED)
    assert Entry.objects.filter(tool="plan", action="node_send_command", outcome="denied").exists()


def test_a_dry_run_shows_each_step_and_asks_nobody(site, held_agent):
    shown = submit(held_agent, site.edit(), site.config(), site.runbook("purge", undo=False), dry_run=True)

    edit, config, runbook = shown["steps"]
    assert "-size 10\n+size 20" in edit["preview"]
    assert "POOL" in config["preview"]
    assert "echo purge" in runbook["preview"]
    assert [each["revertible"] for each in shown["steps"]] == [True, True, False]
    assert (shown["needs_approval"], Plan.objects.count(), Approval.objects.count()) == (True, 0, 0)
    assert (site.state, site.ran) == (UNCHANGED, [])


def test_a_held_plan_asks_once_for_a_day_and_a_repeat_returns_it(site, held_agent):
    Receiver.objects.create(name="pager", url="json://127.0.0.1:1")
    held = submit(held_agent, site.edit(), site.config(), reason="The pool is exhausted.")
    again = submit(held_agent, site.edit(), site.config())

    approval = Approval.objects.get()
    assert (held["status"], held["approval_id"], held["repeated"]) == ("held", approval.pk, False)
    assert (again["plan_id"], again["repeated"]) == (held["plan_id"], True)
    assert held["url"].endswith(approval.get_absolute_url())
    assert approval.expire_time - approval.create_time > timedelta(hours=23)
    assert (approval.reason, set(approval.targets.values())) == ("The pool is exhausted.", {"web-1", "checkout"})
    assert Notification.objects.get().title == "held asks to run a plan: Widen the pool"


def test_a_held_call_says_that_plans_exist(site, held_agent):
    assert "plan_submit" in held_agent.refusal("config_set", **site.config()["params"]).message


def test_a_denied_plan_carries_the_note_and_is_not_asked_again_at_once(site, held_agent):
    held = submit(held_agent, site.config())
    decide(held, approve=False, note="Not during the sale.")

    ended = settled(held_agent, held)
    assert (ended["status"], ended["note"], ended["decided_by"]) == ("denied", "Not during the sale.", "alice")
    assert [each["status"] for each in ended["steps"]] == ["skipped"]
    again = held_agent.refusal("plan_submit", title="Widen the pool", steps=[site.config()])
    assert "alice denied this call. Their note: Not during the sale." in again.message
    assert Plan.objects.count() == 1


def test_every_way_of_ending_a_held_plan_closes_its_request(site, held_agent):
    def lapse(held):
        Approval.objects.filter(pk=held["approval_id"]).update(expire_time=timezone.now())

    def cancel_as_a_job(held):
        held_agent.token.__class__.objects.update(approval=None)
        held_agent.invoke("job_cancel", job_id=held["plan_id"], timeout=0)
        held_agent.token.__class__.objects.update(approval=Level.OPERATE)
        admission.withdraw_requests_of_ended_plans()

    ways = [
        (lapse, "expired", "expired"),
        (lambda held: held_agent.invoke("plan_cancel", plan_id=held["plan_id"]), "cancelled", "cancelled"),
        (lambda held: held_agent.invoke("approval_cancel", approval_id=held["approval_id"]), "cancelled", "cancelled"),
        (cancel_as_a_job, "cancelled", "cancelled"),
        (
            lambda held: held_agent.token.grants.get().delete() and held_agent.grant(site.node.project, "operate"),
            "cancelled",
            "revoked",
        ),
    ]

    for end, plan_status, approval_status in ways:
        held = submit(held_agent, site.config())
        end(held)
        assert settled(held_agent, held)["status"] == plan_status
        assert Approval.objects.get(pk=held["approval_id"]).state == approval_status
    assert site.state == UNCHANGED


def test_resetting_the_token_ends_its_held_plan(site, held_agent):
    held = submit(held_agent, site.config())
    held_agent.secret = tokens.reset(held_agent.token)

    assert settled(held_agent, held)["status"] == "cancelled"


def test_a_plan_is_for_its_sender_alone_among_tokens(site, held_agent):
    held, stranger = submit(held_agent, site.config()), Agent.with_everything()

    for action, params in [
        ("plan_get", {"plan_id": held["plan_id"]}),
        ("plan_cancel", {"plan_id": held["plan_id"]}),
        ("job_get", {"job_id": held["plan_id"]}),
        ("approval_cancel", {"approval_id": held["approval_id"]}),
    ]:
        assert stranger.refusal(action, **params).kind in ("forbidden", "not_found"), action


def test_a_preview_shows_no_file_whose_reading_needs_an_approval(site, tmp_path):
    private = tmp_path / "private"
    private.write_text("first\nunapproved words\n")
    agent = Agent(site.node, level="shell", approval=Level.SHELL)
    edit = step("file_edit", node_id="web-1", path=str(private), edits=[{"old": "first", "new": "1st"}])

    replies = [submit(agent, edit, dry_run=True), submit(agent, edit)]

    assert "unapproved words" not in json.dumps(replies)
    assert "unapproved words" in json.dumps(Approval.objects.get().previews)


@pytest.mark.parametrize("wrap", [lambda step: [step], lambda step: step, lambda step: [[step]]])
def test_the_audit_keeps_no_secret_parameter_of_a_step(site, held_agent, wrap):
    steps = wrap(step("config_set", app_id="checkout", configs={"WORD": {"value": "hunter2-x", "secret": True}}))

    reply = held_agent.result("invoke_action", action_name="plan_submit", params={"title": "Fix", "steps": steps})

    assert Entry.objects.filter(action="plan_submit").exists()
    assert "hunter2-x" not in json.dumps([reply, list(Entry.objects.values())], default=str)


def test_a_file_whose_reading_needs_an_approval_cannot_be_guessed(site, tmp_path):
    private = tmp_path / "private"
    private.write_text("pin 1234\n")
    agent = Agent(site.node, level="shell", approval=Level.SHELL, rate=0)
    right, wrong = (
        step("file_edit", node_id="web-1", path=str(private), edits=[{"old": old, "new": "x"}])
        for old in ("pin 1", "pin 2")
    )

    assert submit(agent, right, dry_run=True) == submit(agent, wrong, dry_run=True)
    assert submit(agent, right)["steps"] == submit(agent, wrong)["steps"]
    refusals = [agent.refusal("file_edit", **each["params"]) for each in (right, wrong)]
    assert {each.kind for each in refusals} == {"approval_required"}

    assert "old does not occur" in json.dumps(Approval.objects.get(pk=refusals[1].error["approval_id"]).previews)
    decide(refusals[1].error)
    assert "old does not occur" in agent.refusal("file_edit", **wrong["params"]).message


def test_the_same_plan_in_other_words_is_not_held_twice_on_one_approval(site, held_agent):
    by_name = site.config()
    by_id = step("config_set", **by_name["params"] | {"app_id": site.app.pk})

    assert submit(held_agent, by_name)["plan_id"] == submit(held_agent, by_id)["plan_id"]


def test_nor_does_it_when_the_call_is_refused_before_its_action_is_reached(site, held_agent):
    steps = [step("config_set", app_id="checkout", configs={"WORD": {"value": "hunter2-x", "secret": True}})]

    with pytest.raises(Refused):
        held_agent.tool("invoke_action", action_name="plan_submit", params={"title": "Fix", "steps": steps}, stray=1)

    assert "config_set" in Entry.objects.latest("pk").arguments
    assert "hunter2-x" not in json.dumps(list(Entry.objects.values()), default=str)
