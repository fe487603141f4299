from typing import Any

from stardust_mcp.fleet.public import NODE_SEARCH_FIELDS, Health, with_health
from stardust_mcp.sdk import Action, Call, Level, Need, Node, Project, Result, containing, equal_to, iso, schema


class NodeListOnline(Action):
    """List the nodes whose last probe is good and fresh."""

    name = "node_list_online"
    module = "node"
    level = Level.READ
    input_schema = schema.paged(
        project_id=schema.ref("project"),
        keyword=schema.keyword("name, code, address, machine name or a tag"),
        category=schema.text("Exact category", minLength=1),
    )
    needs = [Need(Project, "project_id")]

    def run(self, call: Call) -> Result:
        params = call.params
        nodes = call.visible(Node).filter(
            containing(params.get("keyword"), *NODE_SEARCH_FIELDS),
            equal_to(project_id=params.get("project_id"), category__iexact=params.get("category")),
        )
        online = nodes.filter(Health.node_is_online(), enable=True)
        return call.page(with_health(online), _describe, why_empty=lambda: _why_empty(call, nodes.count()))


def _why_empty(call: Call, matching: int) -> str:
    if matching:
        return f"Every matching node ({matching}) is offline, disabled or not probed lately. node_search says which."
    if call.visible(Node).exists():
        return "No node in your scope matches these filters, online or not."
    return "No node is in your scope. A grant on an app does not cover its nodes."


def _describe(node: Node) -> dict[str, Any]:
    return {
        "id": node.pk,
        "node_id": node.pk,
        "project_id": node.project_id,
        "name": node.name,
        "ip": node.ip,
        "category": node.category,
        "tags": node.tags,
        "update_time": iso(node.health.last_active),
    }
