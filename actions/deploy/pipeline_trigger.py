from typing import Any

from actions.deploy._build import REF, BuildAction
from stardust_mcp.releases.public import (
    Job,
    JobPreview,
    Pipeline,
    admit_pushed_run,
    describe_run,
    preview_run,
    show_pushed_commit,
)
from stardust_mcp.sdk import Call, Need, Params, PreviewPart, Result, Wait, schema


class PipelineTrigger(BuildAction):
    """Ship a branch in one call: build it and, if the pipeline has auto_deploy, roll it out, going back if it is not
    healthy. The run goes on if you disconnect; pipeline_get_run follows it. search_resources finds pipelines.
    """

    name = "pipeline_trigger"
    module = "deploy"
    input_schema = schema.params("pipeline_id", pipeline_id=schema.ref("pipeline"), ref=REF, timeout=schema.timeout(0))
    needs = [Need(Pipeline, "pipeline_id")]
    permissions = ["releases.change_pipeline"]

    def selectors(self, params: Params) -> list[str]:
        return ["ref"]  # an empty one would ship the branch's head

    def preview(self, call: Call) -> JobPreview:
        pushed = _pushed_run(call)
        commit = pushed.pushed_commit if pushed else call.affected.resolved.get("commit", "")
        return preview_run(call.one(Pipeline), commit, call.params.get("ref", ""))

    def resolve_for_approval(self, call: Call) -> dict[str, Any]:
        return {} if _pushed_run(call) else super().resolve_for_approval(call)

    def show_commit(self, call: Call) -> PreviewPart:
        return show_pushed_commit(pushed) if (pushed := _pushed_run(call)) else super().show_commit(call)

    def run(self, call: Call) -> Result | Wait:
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
