from typing import Any

from stardust_mcp.gateway.public import Route
from stardust_mcp.sdk import Action, Call, Level, Params, Result, Scope, containing, equal_to, filtered_out, iso, schema


class GatewayListRoutes(Action):
    """The gateway's routes. Each leads a domain and a path to a cluster. The highest priority comes first."""

    name = "gateway_list_routes"
    module = "gateway"
    level = Level.READ
    input_schema = schema.paged(
        keyword=schema.keyword("name, domain or path"), enable=schema.boolean("Only the enabled, or the disabled")
    )

    def run(self, call: Call) -> Result:
        none = "No route is in your scope."
        return call.page(_matching, _describe, why_empty=lambda: filtered_out(call.visible(Route)) or none)


def _matching(scope: Scope, params: Params) -> Any:
    wanted = containing(params.get("keyword"), "name", "domain", "path"), equal_to(enable=params.get("enable"))
    return Route.restrict(scope).filter(*wanted).order_by("-priority", "pk")


def _describe(route: Route) -> dict[str, Any]:
    return {
        "id": route.pk,
        "project_id": route.project_id,
        "name": route.name,
        "enable": route.enable,
        "priority": route.priority,
        "domain": route.domain,
        "path": route.path,
        "methods": [method.upper() for method in route.methods],
        "cluster_id": route.cluster_id,
        "strip_prefix": route.strip_prefix,
        "update_time": iso(route.update_time),
    }
