"""No worker runs here, so jobs stay as they are put."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from stardust_mcp.jobs import queue
from stardust_mcp.releases.models import DeploySet, Install, Job
from tests.releases.calls import control, upload
from tests.support import rows
from tests.support.agent import Agent


def due():
    return sorted(queue.due().values_list("pk", flat=True))


def test_a_repeated_install_gets_the_same_job_even_concurrently(shop, agent):
    upload(shop, "one")

    def install(_):
        try:
            return agent.invoke("deploy_install", deploy_id="checkout", node_id="web-1")
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as threads:
        replies = list(threads.map(install, range(4)))

    assert {reply["job_id"] for reply in replies} == {Job.objects.get().pk}
    assert sorted(reply["repeated"] for reply in replies) == [False, True, True, True]


def test_a_stop_after_a_stop_and_a_start_is_no_repeat(shop, agent):
    assert len({control(agent, verb, timeout=0)["job_id"] for verb in ("stop", "start", "stop")}) == 3


def test_jobs_of_one_set_take_turns_and_other_sets_do_not_wait(shop, agent):
    node = shop.installs[0].node
    staging = DeploySet.objects.create(name="staging", app=shop.app, repository="/none", build_node=node)
    Install.objects.create(deploy=staging, node=node)
    build = agent.invoke("deploy_compile", deploy_id="checkout")["job_id"]
    package = agent.invoke("deploy_compile", deploy_id="checkout", action="Package-Upload")["job_id"]
    other = agent.invoke("deploy_compile", deploy_id="staging")["job_id"]
    spanning = control(agent, "stop", timeout=0)["job_id"]

    assert due() == [build, other]
    Job.objects.filter(pk=build).update(status="running")
    assert due() == [other]
    Job.objects.filter(pk=build).update(status="failed")
    assert due() == [package, other]
    Job.objects.filter(pk__in=[package, other]).update(status="succeeded")
    assert due() == [spanning]


def test_a_job_cancelled_in_the_queue_never_runs_and_a_finished_one_stays_as_it_is(shop, agent):
    job = agent.invoke("deploy_compile", deploy_id="checkout")["job_id"]

    first, second = (agent.invoke("job_cancel", job_id=job) for _ in range(2))

    assert (first["cancelled"], first["status"], second["cancelled"], due()) == (True, "cancelled", False, [])


def test_the_queue_of_an_app_is_bounded(shop, agent, monkeypatch):
    monkeypatch.setattr(queue, "MAX_OPEN", 1)
    control(agent, "stop", timeout=0)

    assert agent.refusal("app_start", app_id="checkout").kind == "busy"


@pytest.mark.parametrize(
    ("action", "params"),
    [
        ("deploy_install", {"deploy_id": "checkout", "node_id": "theirs"}),
        ("deploy_install", {"deploy_id": "checkout", "node_id": "no-target"}),
        ("deploy_rollback", {"deploy_id": "checkout", "node_id": "theirs"}),
        ("deploy_compile", {"deploy_id": "checkout", "build_node_id": "theirs"}),
        ("deploy_list_history", {"deploy_id": "checkout", "node_id": "theirs"}),
        ("deploy_list_nodes", {"deploy_id": "checkout", "node_id": "theirs"}),
        ("app_stop", {"app_id": "checkout", "node_id": "theirs"}),
        ("app_logs", {"app_id": "checkout", "node_id": "theirs"}),
    ],
)
def test_a_granted_parent_does_not_open_a_node_that_is_not_its_own(shop, agent, action, params):
    upload(shop, "one")
    rows.local_node("theirs", project=rows.project("other"))
    rows.local_node("no-target")

    assert agent.refusal(action, **params).kind == "forbidden"
    assert not Job.objects.exists()


def test_a_rollout_needs_a_grant_on_every_target(open_shop, agent):
    theirs = rows.local_node("theirs", project=rows.project("other"))
    upload(open_shop([rows.local_node("web-1"), theirs]), "one")

    assert agent.refusal("deploy_rollout", deploy_id="checkout").kind == "forbidden"
    agent.grant(theirs, "operate")
    assert agent.invoke("deploy_rollout", deploy_id="checkout")["status"] == "submitted"


def test_a_grant_on_the_app_covers_its_restarts_but_not_its_builds(shop, agent):
    owner = Agent(shop.app, level="operate")
    restart, build = control(agent, "restart", timeout=0), agent.invoke("deploy_compile", deploy_id="checkout")

    assert owner.invoke("job_get", job_id=restart["job_id"])["kind"] == "restart"
    assert owner.refusal("job_get", job_id=build["job_id"]).kind == "forbidden"
    assert agent.refusal("pipeline_get_run", run_id=build["job_id"]).kind == "forbidden"


@pytest.mark.parametrize("action", ["deploy_rollout", "deploy_compile"])
def test_a_node_without_mutations_and_a_disabled_set_take_no_job(shop, agent, action):
    upload(shop, "one")
    shop.configure(enable=False)
    assert "is disabled" in agent.refusal(action, deploy_id="checkout").message
    shop.configure(enable=True)
    node = shop.installs[0].node
    node.allow_mutations = False
    node.save()
    assert "allowMutations" in agent.refusal(action, deploy_id="checkout").message
