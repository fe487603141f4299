from typing import Any

from stardust_mcp.gateway.public import Backends, Cluster, backends_of
from stardust_mcp.sdk import Action, Call, Level, Params, Result, Scope, containing, equal_to, filtered_out, iso, schema


class GatewayListClusters(Action):
    """The gateway's clusters. `node_count` is the servers that one has, `active_node_count` those that the proxy is
    told to use; with none, its routes answer 503, and `left_out` or `problem` says why. What the proxy's own health
    check finds is not known here.
    """

    name = "gateway_list_clusters"
    module = "gateway"
    level = Level.READ
    input_schema = schema.paged(
        keyword=schema.keyword("name or remark"), enable=schema.boolean("Only the enabled, or the disabled")
    )

    def run(self, call: Call) -> Result:
        none = "No cluster is in your scope."
        return call.page_at_once(
            _matching, _describe_all, why_empty=lambda: filtered_out(call.visible(Cluster)) or none
        )


def _matching(scope: Scope, params: Params) -> Any:
    wanted = containing(params.get("keyword"), "name", "remark"), equal_to(enable=params.get("enable"))
    return Cluster.restrict(scope).filter(*wanted).select_related("service")


def _describe_all(clusters: list[Cluster]) -> list[dict[str, Any]]:
    backends = backends_of(clusters)
    return [_describe(cluster, backends[cluster.pk]) for cluster in clusters]


def _describe(cluster: Cluster, backends: Backends) -> dict[str, Any]:
    service = cluster.service
    return {
        "id": cluster.pk,
        "project_id": cluster.project_id,
        "name": cluster.name,
        "enable": cluster.enable,
        "service_name": service.name if service and cluster.may_follow(service) else None,
        "load_balance": cluster.load_balance,
        "health_path": cluster.health_path,
        "health_interval": cluster.health_interval,
        "session_sticky": cluster.session_sticky,
        "node_count": backends.known,
        "active_node_count": len(backends.active),
        "active_addresses": list(backends.active)[:20],
        "left_out": [{"address": address, "reason": reason} for address, reason in backends.left_out[:20]],
        "problem": backends.problem or None,
        "update_time": iso(cluster.update_time),
    }
