from stardust_mcp.jobs.public import LOG_TAIL_BYTES, Job, describe_job, job_ended
from stardust_mcp.sdk import Action, Call, Level, Need, Wait, schema


class JobGet(Action):
    """A job's status, steps and the end of its log. `rolled_back` means that it failed and every node is as it was;
    `rollback_failed` means that a node needs attention. `verification` has the verdict on a new version's traffic.
    """

    name = "job_get"
    module = "deploy"
    level = Level.READ
    returns_wait = True
    input_schema = schema.params(
        "job_id",
        job_id=schema.integer("From the action that made the job"),
        timeout=schema.timeout(0),
        max_bytes=schema.max_bytes() | {"default": LOG_TAIL_BYTES},
    )
    needs = [Need(Job, "job_id")]
    follows_up = True

    def run(self, call: Call) -> Wait:
        job = call.one(Job)
        return Wait(job_ended(job), lambda: describe_job(job, call.params["max_bytes"]))
