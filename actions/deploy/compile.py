from typing import Any

from actions.deploy._build import REF, BuildAction
from stardust_mcp.releases.public import DeploySet, Job, JobPreview, preview_build
from stardust_mcp.sdk import Call, Need, Node, Params, schema

_BUILD, _PACKAGE = "Build-Upload", "Package-Upload"


class DeployCompile(BuildAction):
    """Build a deploy set's branch, or a ref, as a new version. It is fetched and built on the build node, and the
    output is stored. It installs nothing: deploy_rollout does. A job.
    """

    name = "deploy_compile"
    module = "deploy"
    input_schema = schema.params(
        "deploy_id",
        deploy_id=schema.ref("deploy set"),
        ref=REF,
        build_node_id=schema.ref("node to build on, instead of the set's own"),
        action=schema.choice(f"{_PACKAGE} archives the last build's output again", [_BUILD, _PACKAGE], default=_BUILD),
        timeout=schema.timeout(0),
    )
    needs = [Need(DeploySet, "deploy_id"), Need(Node, "build_node_id")]
    permissions = ["releases.change_deployset"]

    def selectors(self, params: Params) -> list[str]:
        return []

    def preview(self, call: Call) -> JobPreview:
        package_only, commit = call.params["action"] == _PACKAGE, call.affected.resolved.get("commit", "")
        return preview_build(
            call.one(DeploySet),
            call.maybe(Node),
            package_only=package_only,
            commit=commit,
            ref=call.params.get("ref", ""),
        )

    def describe(self, job: Job) -> dict[str, Any]:
        described = super().describe(job)
        return described | {"build_node_id": described["steps"][0]["node_id"]}
