from typing import Any

from stardust_mcp.fleet.public import NODE_SEARCH_FIELDS, describe_node, with_health
from stardust_mcp.sdk import (
    Action,
    Call,
    Level,
    Need,
    Node,
    Params,
    Project,
    Result,
    Scope,
    containing,
    equal_to,
    filtered_out,
    schema,
)


class NodeSearch(Action):
    """Search nodes, online or not. An offline one has the reason in `error`."""

    name = "node_search"
    module = "node"
    level = Level.READ
    input_schema = schema.paged(
        "keyword",
        keyword=schema.keyword("name, code, address, machine name or a tag"),
        project_id=schema.ref("project"),
    )
    needs = [Need(Project, "project_id")]

    def run(self, call: Call) -> Result:
        none = "No node is in your scope. A grant on an app does not cover its nodes."
        return call.page(_matching, describe_node, why_empty=lambda: filtered_out(call.visible(Node)) or none)


def _matching(scope: Scope, params: Params) -> Any:
    return with_health(Node.restrict(scope)).filter(
        containing(params["keyword"], *NODE_SEARCH_FIELDS), equal_to(project_id=params.get("project_id"))
    )
