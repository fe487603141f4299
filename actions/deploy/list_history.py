from typing import Any

from stardust_mcp.releases.public import DeploySet, History, nodes_involved
from stardust_mcp.sdk import (
    Action,
    ActorKind,
    Call,
    Level,
    Need,
    Node,
    Params,
    Result,
    Scope,
    equal_to,
    filtered_out,
    iso,
    schema,
)


class DeployListHistory(Action):
    """A deploy set's history, newest first. It has what was built, installed, rolled back, started and stopped, and by
    whom.
    """

    name = "deploy_list_history"
    module = "deploy"
    level = Level.READ
    input_schema = schema.paged(
        "deploy_id",
        deploy_id=schema.ref("deploy set"),
        node_id=schema.ref("node"),
        action=schema.choice("Only this action", History.ACTIONS),
        success=schema.boolean("Only what succeeded, or only what did not"),
    )
    needs = [
        Need(DeploySet, "deploy_id"),
        Need(Node, "node_id", within=lambda call: nodes_involved(call.one(DeploySet))),
    ]

    def run(self, call: Call) -> Result:
        none = "This deploy set has no record of a build, an install, a start or a stop."
        return call.page(
            _matching, _describe, why_empty=lambda: filtered_out(call.one(DeploySet).history.all()) or none
        )


def _matching(scope: Scope, params: Params) -> Any:
    wanted = equal_to(**{name: params.get(name) for name in ("node_id", "action", "success")})
    return History.objects.filter(wanted, deploy_id=params["deploy_id"]).select_related("node").order_by("-pk")


def _describe(entry: History) -> dict[str, Any]:
    return {
        "id": entry.pk,
        "deploy_id": entry.deploy_id,
        "node_id": entry.node_id,
        "node_name": entry.node and entry.node.name,
        "job_id": entry.job_id,
        "action": entry.action,
        "success": entry.success,
        "remark": entry.remark,
        "version": entry.version,
        "token_name": entry.actor_name if entry.actor_kind == ActorKind.TOKEN else None,
        "asked_by": entry.actor_name,
        "create_time": iso(entry.create_time),
    }
