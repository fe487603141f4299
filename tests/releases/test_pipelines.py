import hmac
import json
from urllib.parse import urlencode

import pytest
from django.utils import timezone

from stardust_mcp.access import approvals
from stardust_mcp.access.models import Approval
from stardust_mcp.access.principal import for_operator
from stardust_mcp.access.scope import Level
from stardust_mcp.fleet.models import Node
from stardust_mcp.jobs import queue
from stardust_mcp.releases import pushes
from stardust_mcp.releases.models import Pipeline, Run, Version
from tests.releases.calls import ended, finish, publish, steps
from tests.releases.test_approval import PERSON, ask

SECRET = "a webhook's secret"


@pytest.fixture
def pipeline(shop):
    return Pipeline.objects.create(name="main", deploy=shop.deploy, auto_deploy=True, secret=SECRET)


@pytest.fixture
def deliver(client, pipeline, shop):
    def post(body=None, secret=SECRET, header="X-Hub-Signature-256", event="push", **push):
        body = body or json.dumps({"ref": "refs/heads/main", "after": shop.git("rev-parse", "HEAD")} | push)
        signature = ("sha256=" if "Hub" in header else "") + hmac.new(
            secret.encode(), body.encode(), "sha256"
        ).hexdigest()
        headers = {header: signature, "X-GitHub-Event": event}
        return client.post(f"/hooks/pipelines/{pipeline.pk}", body, "application/json", headers=headers)

    client.handler.enforce_csrf_checks = True
    return post


@pytest.fixture
def held(deliver):
    """The run of a push that reaches a protected node."""
    Node.objects.update(approval=Level.OPERATE)
    return Run.objects.get(pk=deliver().json()["run_id"])


def test_one_call_builds_and_rolls_out_and_an_unhealthy_commit_is_taken_back(pipeline, shop, worker, agent):
    run = ended(agent, agent.invoke("pipeline_trigger", pipeline_id="main")["run_id"])
    assert (run["status"], run["trigger_source"], run["commit_message"]) == ("Success", "mcp", "Edition one")
    assert steps(run) == [("Build", "web-1", "Success"), ("Deploy", "web-1", "Success")]
    assert agent.invoke("pipeline_cancel", run_id=run["run_id"])["cancelled"] is False

    shop.commit("two", sick_on=shop.installs)
    run = agent.invoke("pipeline_trigger", pipeline_id="main", timeout=120)

    assert (run["status"], run["job_status"], shop.editions()) == ("Failed", "rolled_back", ["one"])


def test_without_auto_deploy_a_run_only_builds_its_own_branch(pipeline, shop, worker, agent):
    shop.git("switch", "--create", "next")
    commit = shop.commit("two")
    Pipeline.objects.update(auto_deploy=False, branch="next")

    run = agent.invoke("pipeline_trigger", pipeline_id="main", timeout=120)

    assert (run["status"], run["commit_id"], shop.editions()) == ("Success", commit, [None])


def test_a_signed_push_ships_and_its_redelivery_starts_nothing(deliver, shop, worker, agent):
    first = deliver()
    run = ended(agent, first.json()["run_id"])
    again = deliver()

    assert (first.status_code, run["trigger_source"], shop.editions()) == (202, "webhook", ["one"])
    assert (again.status_code, again.json()["run_id"], Run.objects.count()) == (200, run["run_id"], 1)


def test_giteas_header_and_githubs_form_body_are_understood(deliver):
    assert deliver(header="X-Gitea-Signature").status_code == 202
    assert deliver(urlencode({"payload": json.dumps({"ref": "refs/heads/main", "after": "é\0"})})).status_code == 202


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        ({"secret": "wrong"}, 401),
        ({"header": "X-Other"}, 401),
        ({"ref": "refs/heads/other"}, 200),
        ({"ref": "refs/tags/main"}, 200),
        ({"ref": ["refs/heads/main"]}, 200),
        ({"after": "0" * 40}, 200),
        ({"event": "ping"}, 200),
        ({"body": "[]"}, 400),
        ({"body": "[" * 100_000}, 400),
        ({"body": "payload="}, 400),
        ({"body": "x" * 9_000_000}, 413),
    ],
    ids=lambda value: str(value)[:30],
)
def test_other_deliveries_start_nothing(deliver, request_, status):
    assert (deliver(**request_).status_code, Run.objects.count()) == (status, 0)


def test_a_pipeline_that_is_disabled_or_has_no_secret_takes_no_push(deliver):
    Pipeline.objects.update(enable=False)
    assert deliver().status_code == 409
    Pipeline.objects.update(enable=True, secret="")
    assert deliver(secret="").status_code == 401


def test_a_push_for_a_protected_node_waits_for_approval_and_holds_up_nothing(held, shop, agent, request):
    pushes.release_decided()
    assert not queue.due().exists()
    assert "waits for a person's approval" in agent.invoke("pipeline_get_run", run_id=held.pk)["message"]

    approvals.decide(for_operator(PERSON), held.auth_approval, approve=True)
    request.getfixturevalue("worker")

    assert (ended(agent, held.pk)["status"], shop.editions()) == ("Success", ["one"])


def test_an_approved_push_does_not_ship_a_later_commit(held, shop, worker, agent):
    shop.commit("two")
    approvals.decide(for_operator(PERSON), held.auth_approval, approve=True)

    assert "approval was for commit" in ended(agent, held.pk)["message"]
    assert shop.editions() == [None]


def test_a_config_published_while_a_push_waits_needs_a_new_approval(held, agent):
    publish(agent, COLOUR="red")
    approvals.decide(for_operator(PERSON), held.auth_approval, approve=True)

    pushes.release_decided()

    assert not queue.due().exists()
    assert approvals.pending().get().request["resolved"]["config_version"] == 1


@pytest.mark.parametrize("fate", ["denied", "in time"])
def test_a_push_that_is_not_approved_is_cancelled(held, agent, fate):
    if fate == "denied":
        approvals.decide(for_operator(PERSON), held.auth_approval, approve=False)
    else:
        Approval.objects.update(expire_time=timezone.now())

    pushes.release_decided()

    run = ended(agent, held.pk)
    assert run["status"] == "Cancelled"
    assert fate in run["message"]


BUILDING_CALLS = [("pipeline_trigger", {"pipeline_id": "main"}), ("deploy_compile", {"deploy_id": "checkout"})]


@pytest.mark.parametrize(("action", "params"), BUILDING_CALLS)
def test_an_approval_holds_only_for_the_commit_that_it_showed(pipeline, shop, agent, request, action, params):
    Node.objects.update(approval=Level.OPERATE)
    first = approvals.decide(for_operator(PERSON), ask(agent, action, **params), approve=True)
    assert first.request["resolved"]["commit"] == shop.git("rev-parse", "HEAD")

    moved = shop.commit("two")
    second = approvals.decide(for_operator(PERSON), ask(agent, action, **params), approve=True)
    assert second.request["resolved"]["commit"] == moved
    job = agent.invoke(action, **params)
    shop.commit("three")
    request.getfixturevalue("worker")

    assert (
        f"approval was for commit {moved}" in finish(agent, {"job_id": job.get("run_id") or job["job_id"]})["message"]
    )
    assert not Version.objects.exists()


def test_an_approved_tag_is_built_and_packaged_again(shop, worker, agent):
    Node.objects.update(approval=Level.OPERATE)
    shop.git("tag", "--annotate", "--message", "The first", "v1")
    shop.configure(branch="v1")
    for action in ("Build-Upload", "Package-Upload"):
        params = {"deploy_id": "checkout", "action": action, "timeout": 120}
        asked = agent.refusal("deploy_compile", **params).error["approval_id"]
        approved = approvals.decide(for_operator(PERSON), asked, approve=True)
        assert approved.request["resolved"]["commit"] == shop.git("rev-parse", "HEAD")
        assert agent.invoke("deploy_compile", **params)["status"] == "succeeded"


def test_a_push_that_names_no_commit_is_approved_for_the_branchs_head(deliver, shop):
    Node.objects.update(approval=Level.OPERATE)
    deliver(after=None)
    assert approvals.pending().get().request["resolved"]["commit"] == shop.git("rev-parse", "HEAD")
