from actions.deploy._cancel import TIMEOUT, cancel
from stardust_mcp.releases.public import Run, describe_run
from stardust_mcp.sdk import Action, Call, Level, Need, Params, Wait, schema


class PipelineCancel(Action):
    """Stop a pipeline run. Its running step is killed, and nodes that it has changed return to what they ran."""

    name = "pipeline_cancel"
    module = "deploy"
    level = Level.OPERATE
    returns_wait = True
    input_schema = schema.params("run_id", run_id=schema.integer("From pipeline_trigger"), timeout=TIMEOUT)
    needs = [Need(Run, "run_id")]
    permissions = ["releases.change_run"]

    def is_urgent(self, params: Params) -> bool:
        return True

    def run(self, call: Call) -> Wait:
        return cancel(call, call.one(Run), describe_run)
