"""change_get and change_revert, with a config version as the change."""

import threading

import pytest

from stardust_mcp.access.models import Approval
from stardust_mcp.changes.models import Change
from stardust_mcp.configs import published
from stardust_mcp.jobs import queue
from stardust_mcp.jobs.models import Job
from stardust_mcp.jobs.reverts import preview_revert
from stardust_mcp.protocol.failures import Failed
from tests.support import rows
from tests.support.agent import Agent


@pytest.fixture
def publish(app, operator):
    def publish(agent=operator, **configs):
        return agent.invoke("config_set", app_id=app.pk, configs=configs, publish=True)["change_id"]

    return publish


def values(app):
    return published.environment(app).variables


def test_a_publish_is_found_read_and_reverted(app, operator, publish, worker):
    publish(POOL="20", DB_PASSWORD="the-first-password")
    params = {"app_id": app.pk, "configs": {"POOL": "2", "DB_PASSWORD": "the-second-password"}, "publish": True}
    operator.tool("invoke_action", action_name="config_set", params=params, reason="Fewer connections")

    newest, _ = operator.invoke("recent_changes")["records"]
    change = Agent(app).invoke("change_get", change_id=newest["change_id"])
    reverted = operator.invoke("change_revert", change_id=newest["change_id"])

    assert newest["revertible"]
    assert (change["who"], change["reason"]) == ("on-call", "Fewer connections")
    assert change["diff"] == "-DB_PASSWORD=[MASKED]\n+DB_PASSWORD=[MASKED]\n-POOL=20\n+POOL=2"
    assert reverted["status"] == "succeeded"
    assert values(app) == {"POOL": "20", "DB_PASSWORD": "the-first-password"}
    records = operator.invoke("recent_changes")["records"]
    assert [(each["version"], each["revertible"]) for each in records] == [("3", True), ("2", False), ("1", True)]
    assert records[0]["change_id"] == reverted["change_id"]
    assert (
        "was reverted already, by on-call" in operator.refusal("change_revert", change_id=change["change_id"]).message
    )


def test_a_later_version_stands_in_the_way_until_it_is_reverted_too(app, operator, publish, worker):
    publish(POOL="20")
    first, second = publish(POOL="2"), publish(COLOUR="red")

    refusal = operator.refusal("change_revert", change_id=first)
    for change_id in second, first:
        operator.invoke("change_revert", change_id=change_id)

    assert "on-call published version 3 (added COLOUR)" in refusal.message
    assert values(app) == {"POOL": "20"}


def test_a_version_published_while_the_revert_waits_is_kept(app, operator, publish, request):
    job_id = operator.invoke("change_revert", change_id=publish(POOL="2"), timeout=0)["job_id"]
    publish(POOL="30")
    request.getfixturevalue("worker")

    assert operator.invoke("job_get", job_id=job_id, timeout=30)["status"] == "failed"
    assert values(app) == {"POOL": "30"}


def test_a_value_that_is_marked_secret_later_leaves_the_diff(publish, operator):
    change_id = publish(PIN="123")
    publish(PIN={"secret": True})

    assert operator.invoke("change_get", change_id=change_id)["diff"] == "+PIN=[MASKED]"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"status": "running"}, "is not finished"),
        ({"status": "rolled_back"}, "did not succeed: its status is rolled_back"),
        ({"reverter": ""}, "cannot be undone"),
        ({"reverter": "gone"}, "no longer has the reverter 'gone'"),
    ],
)
def test_each_refusal_names_its_cause(operator, publish, fields, cause):
    change_id = publish(POOL="2")
    Change.objects.update(**fields)

    assert cause in operator.refusal("change_revert", change_id=change_id).message
    assert not Job.objects.exists()


def test_of_two_reverts_that_were_both_checked_one_is_accepted(operator, publish):
    change = Change.objects.get(pk=publish(POOL="2"))
    first, second = (preview_revert(change, threading.Event()) for _ in range(2))

    queue.submit(change.auth, first)

    assert queue.submit(change.auth, second) == (first.job, False)
    with pytest.raises(Failed, match="is being reverted"):
        queue.enqueue(change.auth, second, "another fingerprint")
    assert "is being reverted" in operator.refusal("change_revert", change_id=change.pk).message
    assert Job.objects.count() == 1


def test_it_needs_the_level_of_the_change(app, operator, publish):
    by_shell = publish(Agent(app, level="shell"), LD_PRELOAD="/opt/a.so")

    for dry_run in True, False:
        assert operator.refusal("change_revert", change_id=by_shell, dry_run=dry_run).error["required_level"] == "shell"
    assert Agent(app).refusal("change_revert", change_id=publish(POOL="2"), dry_run=True).kind == "forbidden"


def test_it_writes_only_the_keys_that_the_caller_may_write(app, operator, publish):
    change_id = publish(POOL="2")
    app.writable_keys = ["FEATURE_*"]
    app.save()

    assert "you may write only FEATURE_*" in operator.refusal("change_revert", change_id=change_id).message


def test_a_dry_run_needs_no_approval_and_the_revert_does(app, publish):
    change_id, careful = publish(POOL="2"), Agent(app, level="operate", approval=2)

    shown = careful.invoke("change_revert", change_id=change_id, dry_run=True)
    held = careful.refusal("change_revert", change_id=change_id)

    assert [part["text"] for part in shown["preview"]] == ["-POOL=2"]
    assert (held.kind, Approval.objects.count(), Job.objects.count()) == ("approval_required", 1, 0)


def test_a_change_outside_the_scope_answers_like_none(publish):
    change_id, stranger = publish(POOL="2"), Agent(rows.project("other"), level="shell")

    for action in "change_get", "change_revert":
        real, none = (stranger.refusal(action, change_id=each).message for each in (change_id, 999_999))
        assert real == none.replace("999999", str(change_id))
