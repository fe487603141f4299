from stardust_mcp.releases.public import DeploySet, describe_version
from stardust_mcp.sdk import Action, Call, Level, Need, Result, equal_to, schema


class DeployListVersions(Action):
    """A deploy set's built and uploaded versions, newest first. `hash` is the archive's SHA-256."""

    name = "deploy_list_versions"
    module = "deploy"
    level = Level.READ
    input_schema = schema.paged(
        "deploy_id",
        deploy_id=schema.ref("deploy set"),
        version=schema.text("Exact version", minLength=1),
        enable=schema.boolean("Only the enabled, or only the disabled"),
    )
    needs = [Need(DeploySet, "deploy_id")]

    def run(self, call: Call) -> Result:
        wanted = equal_to(name=call.params.get("version"), enable=call.params.get("enable"))
        return call.page(call.one(DeploySet).versions.filter(wanted).order_by("-pk"), describe_version)
