from typing import Any

from actions._earlier_steps import version_to_ship
from actions._job import JobAction
from stardust_mcp.releases.public import DeploySet, Job, JobPreview, preview_install
from stardust_mcp.sdk import Call, Need, Node, schema


class DeployInstall(JobAction):
    """Install a version on one target of a deploy set. It gets the published config. If it does not become healthy, the
    node returns to what it ran. A job: repeating the call while it is unfinished returns the same job.
    """

    name = "deploy_install"
    module = "deploy"
    input_schema = schema.params(
        "deploy_id",
        "node_id",
        deploy_id=schema.ref("deploy set"),
        node_id=schema.ref("node"),
        version=schema.text("Default: the newest enabled"),
        timeout=schema.timeout(0),
    )
    needs = [Need(DeploySet, "deploy_id"), Need(Node, "node_id")]

    def preview(self, call: Call) -> JobPreview:
        return preview_install(call.one(DeploySet), call.one(Node), *version_to_ship(call))

    def describe(self, job: Job) -> dict[str, Any]:
        described = super().describe(job)
        return described | {"node_id": described["steps"][0]["node_id"]}
