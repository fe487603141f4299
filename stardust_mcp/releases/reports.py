"""Pipeline runs and previews, as results."""

from typing import Any

from stardust_mcp.jobs.previews import JobPreview
from stardust_mcp.jobs.reports import describe_job
from stardust_mcp.releases.models import Job

_RUN_STATUSES = {
    Job.Status.SUBMITTED.value: "Pending",
    Job.Status.RUNNING.value: "Deploying",
    Job.Status.SUCCEEDED.value: "Success",
    Job.Status.CANCELLED.value: "Cancelled",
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
