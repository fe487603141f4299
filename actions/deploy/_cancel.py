from collections.abc import Callable
from typing import Any

from stardust_mcp.jobs.public import Job, cancel_job, job_ended
from stardust_mcp.sdk import Call, Wait, schema

TIMEOUT = schema.timeout(10, "Seconds to wait until it has stopped")


def cancel(call: Call, job: Job, describe: Callable[[Job], dict[str, Any]]) -> Wait:
    was_open = cancel_job(call.auth.actor, job)

    def result() -> dict[str, Any]:
        if was_open and job.status != Job.Status.SUCCEEDED:
            return describe(job) | {"cancelled": True}
        return describe(job) | {"cancelled": False, "message": f"It had ended already: {job.get_status_display()}."}

    return Wait(job_ended(job), result)
