from typing import Any

from stardust_mcp.releases.public import DeploySet, Install, all_installs
from stardust_mcp.sdk import Action, Call, Level, Need, Node, Result, equal_to, filtered_out, iso, schema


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
        wanted = equal_to(**{name: call.params.get(name) for name in ("node_id", "enable")})
        targets = all_installs().filter(deploy=call.one(DeploySet))
        none = "This deploy set has no targets. An admin adds them."
        return call.page(targets.filter(wanted), _describe, why_empty=lambda: filtered_out(targets) or none)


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
