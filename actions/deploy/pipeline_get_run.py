from stardust_mcp.releases.public import Run, describe_run, job_ended
from stardust_mcp.sdk import Action, Call, Level, Need, Wait, schema


class PipelineGetRun(Action):
    """A pipeline run's status, steps and the end of its log. For a Failed run, job_status tells whether the nodes were
    rolled back.
    """

    name = "pipeline_get_run"
    module = "deploy"
    level = Level.READ
    returns_wait = True
    input_schema = schema.params("run_id", run_id=schema.integer("From pipeline_trigger"), timeout=schema.timeout(0))
    needs = [Need(Run, "run_id")]
    follows_up = True

    def run(self, call: Call) -> Wait:
        run = call.one(Run)
        return Wait(job_ended(run), lambda: describe_run(run))
