from typing import Any

from stardust_mcp.releases.public import DeploySet, Install, all_installs
from stardust_mcp.sdk import Action, Call, Level, Need, Node, Params, Result, Scope, equal_to, filtered_out, iso, schema


class DeployListNodes(Action):
    """A deploy set's targets, with version and state. A state is healthy, unhealthy, stopped, empty, changing or
    unknown. `pending_changes` are edits of the set that take effect at its next start.
    """

    name = "deploy_list_nodes"
    module = "deploy"
    level = Level.READ
    input_schema = schema.paged(
        "deploy_id",
        deploy_id=schema.ref("deploy set"),
        node_id=schema.ref("node"),
        enable=schema.boolean("Only the enabled, or only the disabled"),
    )
    needs = [
        Need(DeploySet, "deploy_id"),
        Need(Node, "node_id", within=lambda call: Node.objects.filter(installs__deploy=call.one(DeploySet))),
    ]

    def run(self, call: Call) -> Result:
        none = "This deploy set has no targets. An admin adds them."
        return call.page(
            _matching, _describe, why_empty=lambda: filtered_out(call.one(DeploySet).installs.all()) or none
        )


def _matching(scope: Scope, params: Params) -> Any:
    wanted = equal_to(node_id=params.get("node_id"), enable=params.get("enable"))
    return all_installs().filter(wanted, deploy_id=params["deploy_id"])


def _describe(install: Install) -> dict[str, Any]:
    return {
        "id": install.pk,
        "deploy_id": install.deploy_id,
        "deploy_name": install.deploy.name,
        "node_id": install.node_id,
        "node_name": install.node.name,
        "ip": install.node.ip,
        "enable": install.enable,
        "version": install.version and install.version.name,
        "previous_version": install.previous_version and install.previous_version.name,
        "config_version": install.config_version,
        "state": install.state,
        "detail": install.detail,
        "port": install.launch.port,
        "pending_changes": install.pending_changes,
        "last_active": iso(install.last_active),
    }
