from actions._earlier_steps import version_to_ship
from actions._job import JobAction
from stardust_mcp.releases.public import (
    MAX_BATCH,
    DeploySet,
    JobPreview,
    describe_effects,
    describe_preview,
    preview_rollout,
)
from stardust_mcp.sdk import Call, Level, Need, Params, Result, Wait, schema


class DeployRollout(JobAction):
    """Install a version on every target of a deploy set. One canary goes first, then batches. If a node is not healthy,
    or the set's `verify` finds the version's traffic bad, every node already changed returns to the version it had.
    A job, which goes on if you disconnect.
    """

    name = "deploy_rollout"
    module = "deploy"
    input_schema = schema.params(
        "deploy_id",
        deploy_id=schema.ref("deploy set"),
        version=schema.text("Default: the newest enabled"),
        batch_size=schema.integer("Nodes at once, after the canary", default=1, minimum=1, maximum=MAX_BATCH),
        dry_run=schema.boolean("Only show the plan, and any downtime", default=False),
        timeout=schema.timeout(0),
    )
    needs = [Need(DeploySet, "deploy_id")]
    permissions = ["releases.change_deployset"]

    def level_for(self, params: Params) -> Level:
        return Level.READ if params["dry_run"] else self.level  # so that looking at a plan needs no approval

    def preview(self, call: Call) -> JobPreview:
        version, built_by = version_to_ship(call)
        return preview_rollout(call.one(DeploySet), version, call.params["batch_size"], built_by)

    def run(self, call: Call) -> Result | Wait:
        if not call.params["dry_run"]:
            return super().run(call)
        deploy, preview = call.one(DeploySet), self.preview(call)
        return {
            "dry_run": True,
            "deploy_id": deploy.pk,
            "deploy_name": deploy.name,
            "version": str(preview.job.version),
            "config_version": preview.job.config_version,
            "warnings": preview.job.warnings.splitlines(),
            **describe_effects(preview),
            "plan": describe_preview(preview),
        }
