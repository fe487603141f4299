from typing import Any

from actions._job import JobAction
from stardust_mcp.releases.public import (
    Job,
    JobPreview,
    Pipeline,
    admit_pushed_run,
    describe_run,
    preview_run,
    read_commit,
)
from stardust_mcp.sdk import Call, Need, Result, schema


class PipelineTrigger(JobAction):
    """Ship a branch in one call: build it and, if the pipeline has auto_deploy, roll it out, going back if it is not
    healthy. The run goes on if you disconnect; pipeline_get_run follows it. search_resources finds pipelines.
    """

    name = "pipeline_trigger"
    module = "deploy"
    input_schema = schema.params("pipeline_id", pipeline_id=schema.ref("pipeline"), timeout=schema.timeout(0))
    needs = [Need(Pipeline, "pipeline_id")]
    permissions = ["releases.change_pipeline"]

    def preview(self, call: Call) -> JobPreview:
        pushed = _pushed_run(call)
        commit = pushed.pushed_commit if pushed else call.affected.resolved.get("commit", "")
        return preview_run(call.one(Pipeline), commit)

    def resolve_for_approval(self, call: Call) -> dict[str, Any]:
        return {} if _pushed_run(call) else {"commit": read_commit(call.auth.actor, self.preview(call))}

    def run(self, call: Call) -> Result:
        if not (pushed := _pushed_run(call)):
            return super().run(call)
        call.audited.append(pushed)
        admit_pushed_run(pushed, call.auth, call.affected.resolved.get("config_version", 0))
        return {"run_id": pushed.pk}

    def describe(self, job: Job) -> dict[str, Any]:
        return describe_run(job)


def _pushed_run(call: Call) -> Job | None:
    """Only the webhook passes `run_id`: it has made the run already, to answer with its id even if that is held."""
    return call.one(Pipeline).runs.get(pk=call.params["run_id"]) if "run_id" in call.params else None
