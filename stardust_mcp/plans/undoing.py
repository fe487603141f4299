"""The way back of a plan: the changes that its steps recorded are reverted. It needs none of the sender's rights."""

import threading
from dataclasses import replace

from stardust_mcp.changes.models import Change
from stardust_mcp.core.actor import Actor, ActorKind
from stardust_mcp.dispatch.caller import AuthorizedCall
from stardust_mcp.jobs import queue
from stardust_mcp.jobs.context import LeaseLost, NothingToDo, StepContext, under_lease
from stardust_mcp.jobs.models import Job, Step
from stardust_mcp.jobs.reverts import preview_revert
from stardust_mcp.plans import following
from stardust_mcp.plans.calling import call_to_end
from stardust_mcp.plans.steps import PlannedStep, basis_of
from stardust_mcp.protocol.failures import Failed, Failure


def order(changed: list[Step]) -> list[Step]:
    """Last first, with two exceptions, so that what runs afterwards runs with the old files and config.

    Restarts come at the end. Config, which takes effect only at a start, comes before a release is started again.
    """
    repeated = [step for step in changed if PlannedStep.of(step).repeats_after_revert]
    configs = Change.objects.filter(plan_step_id__in=[step.pk for step in changed], kind="config")
    of_config = set(configs.values_list("plan_step_id", flat=True))
    reverted = [step for step in reversed(changed) if step not in repeated]
    return [*sorted(reverted, key=lambda step: step.pk not in of_config), *repeated]


def undo(context: StepContext, original: Step, shutdown: threading.Event) -> str:
    plan, planned = Job.objects.get(pk=context.job.pk), PlannedStep.of(original)
    if not reverts(plan):
        raise NothingToDo("on_failure is stop.")
    try:
        if planned.repeats_after_revert:
            return _repeat(context, planned, shutdown)
        return _revert(context, original, planned, shutdown)
    except Failure:
        if context.cancelled.is_set():  # by a shutdown or a lost lease, so the next worker tries again
            raise LeaseLost from None
        raise


def reverts(plan: Job) -> bool:
    return plan.spec["on_failure"] == "revert" or bool(plan.cancelled_by)


def _revert(context: StepContext, original: Step, planned: PlannedStep, shutdown: threading.Event) -> str:
    applied = Change.objects.filter(plan_step_id=original.pk, status=Change.Status.SUCCEEDED).order_by("-pk")
    changes = list(applied.exclude(reverter=""))
    if not changes:
        raise NothingToDo("It left no change to revert." if planned.preview.revertible else "It cannot be undone.")
    for change in changes:
        if undone := change.revert:  # by someone else, or before a crash of the worker
            jobs = list(Job.objects.filter(change=undone))
            for job in jobs:  # one that has not begun is waiting for this plan to end
                under_lease(context.job, queue.drop, job, f"Plan {context.job.pk} reverts that change itself.")
            following.wait_for_end(jobs, context.cancelled)
        if not Change.objects.filter(reverts=change, status=Change.Status.SUCCEEDED).exists():
            _run_revert(context, change, shutdown)
    return f"Reverted change {', '.join(str(change.pk) for change in changes)}."


def _run_revert(context: StepContext, change: Change, shutdown: threading.Event) -> None:
    plan, preview = context.job, preview_revert(change, context.cancelled)
    preview.job.is_plan_undo = True
    auth = replace(
        plan.auth,
        action="change_revert",
        module="change",
        level=change.revert_level,
        reason=f"The way back of plan {plan.pk}: {plan.title}",
        plan_step_id=context.step.pk,
    )
    under_lease(plan, queue.submit, auth, preview)
    following.wait_for_jobs(context.step, shutdown)
    job = context.step.submitted_jobs.latest("pk")
    if job.status != Job.Status.SUCCEEDED:
        raise Failed(f"{job} ended as {job.status}: {job.message}")


def _repeat(context: StepContext, planned: PlannedStep, shutdown: threading.Event) -> str:
    undone = context.job.steps.filter(kind=Step.Kind.ROLLBACK, status=Step.Status.SUCCESS, batch__lt=planned.number)
    if not undone.exists():
        raise NothingToDo("No earlier step was reverted, so there is nothing to load again.")

    def require_same_targets(authorized: AuthorizedCall) -> None:
        """The platform sees more than the sender did, so the same parameters may select more."""
        if not set(basis_of(authorized)["targets"]) <= set(planned.basis["targets"]):
            raise Failed("It was not run again, since it would now reach more than the step did.")

    platform = Actor(ActorKind.SYSTEM, f"way back of plan {context.job.pk}")
    call_to_end(context, platform, planned, begin=require_same_targets, shutdown=shutdown)
    return "Ran it again, with the earlier steps reverted."
