"""How a plan that did not succeed has ended, and what stays changed. It is read from the record, not assumed."""

from dataclasses import dataclass
from enum import IntEnum

from stardust_mcp.changes.models import Change
from stardust_mcp.jobs.models import Job, Step
from stardust_mcp.plans.steps import PlannedStep
from stardust_mcp.plans.undoing import reverts

Status = Step.Status


class Severity(IntEnum):
    NAMED = 1  # it is named, but nothing shows that it has left something changed
    STAYS = 2
    STUCK = 3  # undoing it was tried


@dataclass(frozen=True)
class Leftover:
    severity: Severity
    text: str


_NOT_ROLLED_BACK = (Step.Kind.START, Step.Kind.STOP)
_NEVER_SWITCH_A_NODE = (Step.Kind.RELEASE, Step.Kind.VERIFY)
_FINAL = Leftover(Severity.STAYS, "stays in effect, and cannot be undone.")
_RESTARTED = Leftover(Severity.NAMED, "is a restart or a reload: what it started keeps running.")
_RELEASED = "ran its release command. What that did, such as a migration, is not undone."


def conclude(plan: Job) -> tuple[Job.Status, str]:
    steps = steps_and_undos(plan)
    leftovers = {step: found for step, undo in steps if step.before and (found := _left_by(plan, step, undo))}
    worst = max((each.severity for each in leftovers.values()), default=0)
    failed = next((step for step, _ in steps if step.status == Status.FAILED), None)
    if failed:
        cause = f"{failed} failed: {failed.message}"
    else:
        cause = f"Cancelled by {plan.cancelled_by}." if plan.cancelled_by else "The worker stopped in the middle of it."
    sentences = [cause]
    if undone := [str(step.batch) for step, undo in steps if undo and undo.status == Status.SUCCESS]:
        sentences.append(f"Reverted: step {', '.join(undone)}.")
    stays = [f"{step} {each.text}" for step, each in leftovers.items()]
    stays += [f"{step} {_RELEASED}" for step, _ in steps if _ran_release_command(step)]
    sentences += stays or ["Nothing stays changed."]
    if worst == Severity.STUCK:
        status = Job.Status.ROLLBACK_FAILED
    elif plan.cancelled_by and not failed:
        status = Job.Status.CANCELLED
    else:
        status = Job.Status.FAILED if worst == Severity.STAYS or not reverts(plan) else Job.Status.ROLLED_BACK
    return status, " ".join(sentences)


def steps_and_undos(plan: Job) -> list[tuple[Step, Step | None]]:
    """Each step with the last attempt to undo it."""
    steps = list(plan.steps.defer("log"))
    undos = {step.batch: step for step in steps if step.kind == Step.Kind.ROLLBACK}
    return [(step, undos.get(step.batch)) for step in steps if step.kind == Step.Kind.CALL]


def _ran_release_command(step: Step) -> bool:
    return step.submitted_jobs.filter(steps__kind=Step.Kind.RELEASE, steps__result__isnull=False).exists()


def _left_by(plan: Job, step: Step, undo: Step | None) -> Leftover | None:
    planned = PlannedStep.of(step)
    if undo and undo.status == Status.FAILED:
        return Leftover(Severity.STUCK, f"could not be reverted: {undo.message}")
    if planned.repeats_after_revert and undo and undo.status == Status.SUCCESS:
        return Leftover(Severity.NAMED, "ran again after the reverts, and what it started keeps running.")
    changes = Change.objects.filter(plan_step_id=step.pk)
    found = [_left_by_change(plan, step, planned, each) for each in changes] or [_left_unrecorded(step, planned)]
    return max(filter(None, found), key=lambda each: each.severity, default=None)


def _left_by_change(plan: Job, step: Step, planned: PlannedStep, change: Change) -> Leftover | None:
    if change.status == Change.Status.SUCCEEDED:
        if change.revert and change.revert.status == Change.Status.SUCCEEDED:
            return None
        if planned.repeats_after_revert and reverts(plan):
            return _RESTARTED
        how = f": change_revert undoes it, as change {change.pk}" if change.reverter else ", and cannot be undone"
        return Leftover(Severity.STAYS, f"stays in effect{how}.")
    job = Job.objects.filter(change=change).first()
    if job is None:
        return _left_by_unfinished(step)
    if job.status == Job.Status.ROLLBACK_FAILED:
        return Leftover(Severity.STUCK, f"could not undo its own work: see job {job.pk}.")
    ended = job.steps.filter(status__in=[Status.SUCCESS, Status.FAILED, Status.CANCELLED])
    began = list(ended.exclude(kind__in=_NEVER_SWITCH_A_NODE).defer("log"))
    restored = {each.target_key for each in began if each.kind == Step.Kind.ROLLBACK and each.status == Status.SUCCESS}
    # A job that can be undone notes what to return to ahead of its first change, unless it only starts or stops.
    changing = [
        each for each in began if each.before or each.kind in _NOT_ROLLED_BACK or not planned.preview.revertible
    ]
    left = [each for each in changing if each.target_key not in restored]
    if done := [str(each.node) for each in left if each.status == Status.SUCCESS]:
        return Leftover(Severity.STAYS, f"stays in effect on {', '.join(done)}.")
    return _left_by_unfinished(step) if left else None


def _left_unrecorded(step: Step, planned: PlannedStep) -> Leftover | None:
    if step.submitted_jobs.filter(steps__kind=Step.Kind.BUILD).exists():
        return Leftover(Severity.NAMED, "changed nothing that runs. A version that it built is kept.")
    if not planned.preview.revertible:
        succeeded = step.result and not step.result["is_error"]
        return _FINAL if succeeded else _left_by_unfinished(step)
    # An action that can be undone records each change that it makes, unless it is cut off or the database fails.
    if step.result:
        return Leftover(Severity.NAMED, "recorded no change, so nothing of it was reverted.")
    refused = step.status == Status.FAILED and "timed_out" not in (step.before or ())
    return None if refused else _left_by_unfinished(step)


def _left_by_unfinished(step: Step) -> Leftover:
    if step.result is None or step.result["data"].get("status") in ("unknown", "interrupted"):
        return Leftover(Severity.STAYS, "gave no result. It may have run in part or in full, and was not undone.")
    if step.result["data"].get("succeeded"):
        return Leftover(Severity.STAYS, "succeeded on some of its nodes, and cannot be undone.")
    return Leftover(Severity.NAMED, "cannot be undone: whatever it did before it failed was not checked.")
