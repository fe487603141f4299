"""A worker process that is killed, or told to stop, in the middle of a plan."""

from functools import partial

import pytest

from stardust_mcp.changes.models import Change
from stardust_mcp.fleet.models import Command
from stardust_mcp.jobs.context import LeaseLost
from stardust_mcp.jobs.models import Job, Step
from stardust_mcp.jobs.runner import JobRunner
from tests.plans.site import UNCHANGED, finish, statuses, step, submit
from tests.support.agent import Agent
from tests.support.server import Process

pytestmark = pytest.mark.slow

Worker = partial(Process, "worker")


def kill(worker):
    worker.process.kill()
    worker.process.wait()
    for model in (Job, Command):
        model.objects.update(lease_until=None)  # spares the wait for the leases


def assert_all_is_reported():
    assert not Job.objects.filter(status__in=Job.OPEN).exists()
    assert not Step.objects.filter(status__in=["Running", "Pending"]).exists()
    assert not Change.objects.filter(status="running").exists()


@pytest.fixture
def steps(site):
    """Each notes its name when it runs, and hangs there if the file `hang` holds that name."""
    hang = site.etc.parent / "hang"
    hang.touch()

    def hangs(name):
        return f'if [ "$(cat {hang})" = {name} ]; then : >{hang}; echo hanging >>{site.journal}; sleep 600; fi'

    site.hang_at = hang.write_text
    site.node.writable_paths = [{"path": str(site.etc), "validate": hangs("edit")}]
    site.node.save()
    site.hangs = hangs
    return [site.config(), site.edit(), site.runbook("warm", hangs("runbook"))]


@pytest.mark.parametrize(
    ("hang_at", "expected", "ran"),
    [
        ("edit", ["reverted", "cancelled", "skipped"], ["hanging"]),
        ("runbook", ["reverted", "reverted", "cancelled"], ["warm", "hanging", "-warm"]),
    ],
)
def test_a_crash_in_a_step_reverts_the_plan_and_runs_nothing_twice(site, agent, steps, request, hang_at, expected, ran):
    site.hang_at(hang_at)
    with Worker() as worker:
        plan = submit(agent, *steps)
        site.wait_for("hanging")
        kill(worker)
    request.getfixturevalue("worker")

    plan = finish(agent, plan)

    assert statuses(plan) == ("reverted", expected)
    assert "The worker stopped" in plan["message"]
    assert (site.state, site.ran) == (UNCHANGED, ran)
    assert_all_is_reported()


def test_a_crash_in_a_step_without_an_undo_names_it(site, steps, request):
    agent = Agent(site.node.project, level="shell")
    site.hang_at("command")
    command = step("remote_exec", target="web-1", command=f"echo once >>{site.journal}; {site.hangs('command')}")
    with Worker() as worker:
        plan = submit(agent, steps[0], command, steps[2])
        site.wait_for("hanging")
        kill(worker)
    request.getfixturevalue("worker")

    plan = finish(agent, plan)

    assert statuses(plan) == ("failed", ["reverted", "cancelled", "skipped"])
    assert "Step 2 (remote_exec) gave no result. It may have run in part or in full" in plan["message"]
    assert (site.state, site.ran) == (UNCHANGED, ["once", "hanging"])


def test_a_crash_on_the_way_back_is_taken_up_by_the_next_worker(site, agent, steps, request):
    with Worker() as worker:
        plan = submit(agent, *steps[:2], site.runbook("fail", f"printf edit >{site.etc.parent}/hang; false"))
        site.wait_for("hanging")  # in the validation of the file that is being restored
        kill(worker)
    request.getfixturevalue("worker")

    assert statuses(finish(agent, plan)) == ("reverted", ["reverted", "reverted", "failed"])
    assert (site.state, site.ran) == (UNCHANGED, ["fail", "-fail", "hanging"])
    assert_all_is_reported()


def test_a_worker_that_shuts_down_leaves_the_way_back_to_the_next(site, agent, steps, request):
    site.hang_at("runbook")
    with Worker():
        plan = submit(agent, *steps)
        site.wait_for("hanging")
    request.getfixturevalue("worker")

    assert finish(agent, plan)["status"] == "reverted"
    assert (site.state, site.ran) == (UNCHANGED, ["warm", "hanging", "-warm"])
    assert_all_is_reported()


@pytest.mark.parametrize("recorded", [True, False], ids=["between steps", "before its end is stored"])
def test_a_worker_lost_right_after_any_step_reverts_the_plan(site, agent, steps, worker, monkeypatch, recorded):
    """A signal cannot be aimed at these moments, so the runner stops there without a further write."""
    finish_step, lost_after = JobRunner._finish_step, []

    def finish_and_vanish(runner, context, status, message):
        if (context.step.kind, context.step.batch, status) != (Step.Kind.CALL, lost_after[-1], Step.Status.SUCCESS):
            return finish_step(runner, context, status, message)
        if recorded:
            finish_step(runner, context, status, message)
        raise LeaseLost

    monkeypatch.setattr(JobRunner, "_finish_step", finish_and_vanish)
    for number, ran in [(1, []), (2, []), (3, ["warm", "-warm"])]:
        lost_after.append(number)

        plan = finish(agent, submit(agent, *steps, site.config("30")))

        assert (plan["status"], site.state, site.ran) == ("reverted", UNCHANGED, ran)
        assert f"Reverted: step {', '.join('123'[:number])}. Nothing stays changed." in plan["message"]
        assert_all_is_reported()


def test_a_crash_while_a_queued_command_runs_names_it(site, steps, request):
    agent = Agent(site.node.project, level="shell")
    site.hang_at("command")
    line = f"echo once >>{site.journal}; {site.hangs('command')}"
    with Worker() as worker:
        plan = submit(agent, steps[0], step("node_send_command", node_id="web-1", command=line), steps[2])
        site.wait_for("hanging")
        kill(worker)
    request.getfixturevalue("worker")

    plan = finish(agent, plan)

    assert statuses(plan) == ("failed", ["reverted", "cancelled", "skipped"])
    assert "Step 2 (node_send_command) gave no result" in plan["message"]
    assert (site.state, site.ran) == (UNCHANGED, ["once", "hanging"])


def test_two_workers_do_not_interleave_plans_on_one_node(site, agent):
    pairs = [[site.runbook(f"{name}1"), site.runbook(f"{name}2")] for name in "abc"]
    plans = [submit(agent, site.waiting_runbook())]
    with Worker(), Worker():
        site.wait_for("wait")
        plans += [submit(agent, *pair) for pair in pairs]
        site.open_gate()

        assert {finish(agent, plan)["status"] for plan in plans} == {"succeeded"}

    assert site.ran == ["wait", "a1", "a2", "b1", "b2", "c1", "c2"]
