from typing import Any

from stardust_mcp.releases.public import DeploySet, Version, describe_version
from stardust_mcp.sdk import Action, Call, Level, Need, Params, Result, Scope, equal_to, filtered_out, schema


class DeployListVersions(Action):
    """A deploy set's built and uploaded versions, newest first. `hash` is the archive's SHA-256. `rejected` says why
    one was found bad: it failed health or verification, or someone rolled back from it.
    """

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
        none = "This deploy set has no version. deploy_compile builds one."
        versions = call.one(DeploySet).versions
        return call.page(_matching, describe_version, why_empty=lambda: filtered_out(versions.all()) or none)


def _matching(scope: Scope, params: Params) -> Any:
    wanted = equal_to(name=params.get("version"), enable=params.get("enable"))
    return Version.objects.filter(wanted, deploy_id=params["deploy_id"]).order_by("-pk")
