"""Jobs and previews as replies state them."""

from collections.abc import Sequence
from typing import Any

from django.db.models.functions import Right

from stardust_mcp.core.times import iso
from stardust_mcp.releases.models import Job, Step
from stardust_mcp.releases.previews import JobPreview
from stardust_mcp.remote.output import cut

LOG_TAIL_BYTES = 8 * 1024

_RUN_STATUSES = {
    Job.Status.SUBMITTED.value: "Pending",
    Job.Status.RUNNING.value: "Deploying",
    Job.Status.SUCCEEDED.value: "Success",
    Job.Status.CANCELLED.value: "Cancelled",
}


def describe_job(job: Job, log_bytes: int = LOG_TAIL_BYTES) -> dict[str, Any]:
    rows = job.steps.select_related("node", "version").defer("log").annotate(tail=Right("log", log_bytes + 1))
    steps = list(rows)
    return {
        "job_id": job.pk,
        "kind": job.kind,
        "status": job.status,
        "message": _advice(job),
        "app_id": job.app_id,
        "app_name": job.app.name,
        "deploy_id": job.deploy_id,
        "deploy_name": job.deploy and job.deploy.name,
        "version": job.version and job.version.name,
        "asked_by": job.actor_name,
        "create_time": iso(job.create_time),
        "finished_time": iso(job.finished_time),
        "steps": [_describe_step(step, index) for index, step in enumerate(steps)],
        **_log_tail(steps, log_bytes),
    }


def describe_run(job: Job) -> dict[str, Any]:
    described, version = describe_job(job), job.version
    building = job.status == Job.Status.RUNNING and (version is None or len(described["steps"]) == 1)
    return described | {
        "run_id": job.pk,
        "pipeline_id": job.pipeline_id,
        "status": "Building" if building else _RUN_STATUSES.get(job.status, "Failed"),
        "job_status": job.status,
        "trigger_source": {"token": "mcp", "user": "admin"}.get(job.actor_kind, job.actor_kind),
        "branch": job.branch,
        "commit_id": version.commit_id if version else job.pushed_commit or None,
        "commit_message": version and version.commit_log,
    }


def describe_preview(preview: JobPreview) -> list[dict[str, Any]]:
    return [
        {
            "batch": step.batch,
            "canary": step.batch == 0,
            "node_id": step.install.node_id,
            "node_name": step.install.node.name,
            "state": step.install.state,
            "from_version": step.install.version and step.install.version.name,
            "to_version": step.version and step.version.name,
        }
        for step in preview.steps
        if step.install
    ]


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
    return f"{job.message} It is not finished, and goes on without you. job_get waits for it.".strip()
