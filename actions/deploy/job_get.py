from stardust_mcp.releases import jobs, reports
from stardust_mcp.releases.models import Job
from stardust_mcp.sdk import Action, Call, Level, Need, Result, schema


class JobGet(Action):
    """A job's status, steps and the end of its log. `rolled_back` means that it failed and every node is as it was;
    `rollback_failed` means that a node needs attention.
    """

    name = "job_get"
    module = "deploy"
    level = Level.READ
    input_schema = schema.params(
        "job_id",
        job_id=schema.integer("From the action that made the job"),
        timeout=schema.timeout(0),
        max_bytes=schema.max_bytes() | {"default": reports.LOG_TAIL_BYTES},
    )
    needs = [Need(Job, "job_id")]

    def run(self, call: Call) -> Result:
        job = jobs.wait_for(call.one(Job), call.params["timeout"], call.cancelled)
        return reports.describe_job(job, call.params["max_bytes"])
