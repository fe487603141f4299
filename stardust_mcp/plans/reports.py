"""A plan and its steps, as a result."""

from typing import Any

from stardust_mcp.access.models import Approval
from stardust_mcp.access.scope import Level
from stardust_mcp.core.text import head_and_tail
from stardust_mcp.core.times import iso
from stardust_mcp.jobs.models import Job, Step
from stardust_mcp.jobs.queue import why_waiting
from stardust_mcp.plans.calling import shortened
from stardust_mcp.plans.models import PlanStatus, status_of
from stardust_mcp.plans.outcome import steps_and_undos
from stardust_mcp.plans.steps import PlannedStep
from stardust_mcp.plans.submission import PlanPreview

STEP_BYTES = 1500  # of each step's preview, and of its result

_STEP_STATUS: dict[str, str] = {Step.Status.SUCCESS: "succeeded"}
_UNDO_STATUS: dict[str, str] = {
    Step.Status.RUNNING: "reverting",
    Step.Status.SUCCESS: "reverted",
    Step.Status.FAILED: "revert_failed",
}


def describe_plan(plan: Job, base_url: str, max_bytes: int = STEP_BYTES) -> dict[str, Any]:
    approval = Approval.objects.filter(pk=plan.auth_approval or 0).defer("request_json", "preview_json").first()
    described: dict[str, Any] = {"plan_id": plan.pk, "status": status_of(plan), "message": _advice(plan)}
    if approval:
        described |= {"approval_id": approval.pk, "url": base_url + approval.get_absolute_url()}
        described |= {"expire_time": iso(approval.expire_time)} if status_of(plan) == PlanStatus.HELD else {}
    steps = [
        _describe_step(PlannedStep.of(step), max_bytes, approved=plan.queue_position is not None)
        | {"status": step_status(step, undo), "result": step.result and shortened(step.result["data"], max_bytes)}
        | ({"message": message} if (message := step_message(step, undo)) else {})
        for step, undo in steps_and_undos(plan)
    ]
    decision = {"decided_by": (approval and approval.decided_by) or None, "note": (approval and approval.note) or None}
    return described | decision | {"title": plan.title, "steps": steps}


def describe_preview(preview: PlanPreview) -> dict[str, Any]:
    steps = [_describe_step(step, STEP_BYTES, approved=False) for step in preview.planned]
    return {"dry_run": True, "needs_approval": preview.needs_approval, "title": preview.job.title, "steps": steps}


def step_status(step: Step, undo: Step | None) -> str:
    own = _STEP_STATUS.get(step.status, step.status.lower())
    return _UNDO_STATUS.get(undo.status, own) if undo and step.status == Step.Status.SUCCESS else own


def step_message(step: Step, undo: Step | None) -> str:
    return f"{step.message} {undo.message if undo else ''}".strip()


def _describe_step(step: PlannedStep, max_bytes: int, *, approved: bool) -> dict[str, Any]:
    # At `shell` a preview may show any file, and reading that needs the approval too.
    withheld = step.needs_approval and step.level == Level.SHELL and not approved
    parts = [] if withheld else [f"{part.title}\n{part.text}" for part in step.preview.parts]
    return {
        "number": step.number,
        "action": step.action,
        "status": "pending",
        "preview": head_and_tail("\n".join([step.preview.summary, *parts]), max_bytes),
        "revertible": step.preview.revertible,
        "result": None,
    }


def _advice(plan: Job) -> str:
    if status_of(plan) == PlanStatus.HELD:
        return "Nothing has run. Once a person approves it at url, it runs by itself. plan_get waits for its end."
    if plan.status not in Job.OPEN:
        return plan.message or "Every step succeeded."
    if plan.cancelled_by:
        return f"{plan.cancelled_by} cancelled it. It is undoing what it had changed."
    progress = plan.message if plan.started_time else f"It has not begun. {why_waiting(plan) or 'It waits its turn.'}"
    return f"{progress} It goes on without you. plan_get waits for its end.".strip()
