"""Pipeline runs and previews, as results."""

from typing import Any

from stardust_mcp.jobs.previews import JobPreview
from stardust_mcp.jobs.reports import describe_job
from stardust_mcp.releases import downtime
from stardust_mcp.releases.models import Job, Step
from stardust_mcp.releases.verification import steps as verification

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
        "ref": job.spec.get("ref"),
        "commit_id": version.commit_id if version else job.pushed_commit or None,
        "commit_message": version and version.commit_log,
    }


def describe_preview(preview: JobPreview) -> list[dict[str, Any]]:
    """Its batches count from the canary, whatever other steps come before and between them."""
    steps = [step for step in preview.steps if step.kind == Step.Kind.DEPLOY]
    numbers = {batch: number for number, batch in enumerate(dict.fromkeys(step.batch for step in steps))}
    return [
        {
            "batch": numbers[step.batch],
            "canary": numbers[step.batch] == 0,
            "node_id": step.install.node_id,
            "node_name": step.install.node.name,
            "state": step.install.state,
            "from_version": step.install.version and step.install.version.name,
            "to_version": step.version and step.version.name,
        }
        for step in steps
        if step.install
    ]


def describe_effects(preview: JobPreview) -> dict[str, Any]:
    """What a dry run says besides its plan."""
    release = next((step for step in preview.steps if step.kind == Step.Kind.RELEASE), None)
    return {
        "downtime": " ".join(downtime.reasons(preview.steps)) or None,
        "verify": verification.announce(preview.steps) or None,
        "release_command": release and f"Runs once on {release.node}, before any node switches. No rollback undoes it.",
    }
