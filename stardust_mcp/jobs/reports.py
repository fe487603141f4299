"""A job and its steps, as a result."""

from collections.abc import Sequence
from typing import Any

from django.db.models import QuerySet
from django.db.models.functions import Right

from stardust_mcp.core.prepared import prepared
from stardust_mcp.core.times import iso
from stardust_mcp.jobs.handlers import handler_for
from stardust_mcp.jobs.models import Job, Step
from stardust_mcp.jobs.queue import why_waiting
from stardust_mcp.remote.output import cut

LOG_TAIL_BYTES = 8 * 1024


def describe_job(job: Job, log_bytes: int = LOG_TAIL_BYTES) -> dict[str, Any]:
    steps = _steps(log_bytes, job_id=job.pk)
    return {
        "job_id": job.pk,
        "kind": job.kind,
        "status": job.status,
        "message": _advice(job),
        "warnings": job.warnings.splitlines(),
        "app_id": job.app_id,
        "app_name": job.app and job.app.name,
        "change_id": job.change_id,
        **handler_for(job).describe(),
        "asked_by": job.actor_name,
        "create_time": iso(job.create_time),
        "finished_time": iso(job.finished_time),
        "steps": [_describe_step(step, index) for index, step in enumerate(steps)],
        **_log_tail(steps, log_bytes),
    }


@prepared
def _steps(log_bytes: int, *, job_id: int) -> QuerySet[Step]:
    steps = Step.objects.filter(job_id=job_id).select_related("node", "version").defer("log", "spec_json")
    return steps.annotate(tail=Right("log", log_bytes + 1))


def _describe_step(step: Step, index: int) -> dict[str, Any]:
    return {
        "id": step.pk,
        "step_type": step.kind,
        "step_index": index,
        "node_id": step.node_id,
        "node_name": step.node and step.node.name,
        "version": step.version and step.version.name,
        "status": step.status,
        "message": step.message,
        "started_time": iso(step.started_time),
        "finished_time": iso(step.finished_time),
    }


def _log_tail(steps: Sequence[Step], limit: int) -> dict[str, Any]:
    """The failed steps come last, so that a long rollback does not push the cause out of the tail."""
    ordered = sorted(steps, key=lambda step: step.status == Step.Status.FAILED)
    whole = "".join(f"== {step} ==\n{tail}" for step in ordered if (tail := vars(step)["tail"]))
    shown = cut(whole, limit, "tail")
    return {"log": shown, "log_truncated": shown != whole}


def _advice(job: Job) -> str:
    if not job.is_open:
        return job.message
    if job.cancelled_by:
        return f"{job.cancelled_by} cancelled it. It is undoing what it had changed."
    return (
        f"{why_waiting(job) or job.message} It is not finished, and goes on without you. job_get waits for it.".strip()
    )
