"""What actions may import to work with jobs of any kind."""

from stardust_mcp.changes.models import Change
from stardust_mcp.jobs.models import Job, Step
from stardust_mcp.jobs.previews import JobPreview
from stardust_mcp.jobs.queue import cancel as cancel_job
from stardust_mcp.jobs.queue import ended as job_ended
from stardust_mcp.jobs.queue import submit as submit_job
from stardust_mcp.jobs.queue import wait_for as wait_for_job
from stardust_mcp.jobs.reports import LOG_TAIL_BYTES, describe_job
from stardust_mcp.jobs.reverts import preview_revert, reverter_for
from stardust_mcp.jobs.runner import MAX_BATCH

__all__ = [
    "LOG_TAIL_BYTES",
    "MAX_BATCH",
    "Change",
    "Job",
    "JobPreview",
    "Step",
    "cancel_job",
    "describe_job",
    "job_ended",
    "preview_revert",
    "reverter_for",
    "submit_job",
    "wait_for_job",
]
