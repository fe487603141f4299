from actions._job import JobAction
from stardust_mcp.releases.public import DeploySet, JobPreview, preview_rollback
from stardust_mcp.sdk import Call, Need, Node, Params, schema


class DeployRollback(JobAction):
    """Roll back a deploy set. Each target, or one, returns to its own previous version, one node at a time. A second
    rollback returns to where the first began; to go further back, name a version in deploy_rollout. During a rollout,
    it waits, and then returns to what ran before that. A job.
    """

    name = "deploy_rollback"
    module = "deploy"
    input_schema = schema.params(
        "deploy_id", deploy_id=schema.ref("deploy set"), node_id=schema.ref("node"), timeout=schema.timeout(0)
    )
    needs = [Need(DeploySet, "deploy_id"), Need(Node, "node_id")]
    permissions = ["releases.change_deployset"]

    def is_urgent(self, params: Params) -> bool:
        return True

    def preview(self, call: Call) -> JobPreview:
        return preview_rollback(call.one(DeploySet), call.maybe(Node))
