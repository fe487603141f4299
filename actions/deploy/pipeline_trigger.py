from typing import Any

from actions._job import JobAction
from stardust_mcp.releases.public import Job, JobPreview, Pipeline, describe_run, preview_run
from stardust_mcp.sdk import Call, Need, schema


class PipelineTrigger(JobAction):
    """Ship a branch in one call: build it and, if the pipeline has auto_deploy, roll it out, going back if it is not
    healthy. The run goes on if you disconnect; pipeline_get_run follows it. search_resources finds pipelines.
    """

    name = "pipeline_trigger"
    module = "deploy"
    input_schema = schema.params("pipeline_id", pipeline_id=schema.ref("pipeline"), timeout=schema.timeout(0))
    needs = [Need(Pipeline, "pipeline_id")]

    def preview(self, call: Call) -> JobPreview:
        return preview_run(call.one(Pipeline))

    def describe(self, job: Job) -> dict[str, Any]:
        return describe_run(job)
