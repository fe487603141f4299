from actions.deploy._cancel import TIMEOUT, cancel
from stardust_mcp.jobs.public import Job, describe_job
from stardust_mcp.sdk import Action, Call, Level, Need, Params, Wait, schema


class JobCancel(Action):
    """Stop a job. Its running step is killed, and nodes that it has changed return to what they ran."""

    name = "job_cancel"
    module = "deploy"
    level = Level.OPERATE
    returns_wait = True
    input_schema = schema.params("job_id", job_id=schema.integer("From the action that made the job"), timeout=TIMEOUT)
    needs = [Need(Job, "job_id")]
    permissions = ["releases.change_job"]

    def is_urgent(self, params: Params) -> bool:
        return True

    def run(self, call: Call) -> Wait:
        return cancel(call, call.one(Job), describe_job)
