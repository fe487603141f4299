from stardust_mcp.fleet.public import MAX_NODES, load_projects, nothing_matches, run_on_all, tagged
from stardust_mcp.sdk import (
    Action,
    AffectedResources,
    Call,
    DataResult,
    InvalidParams,
    Level,
    Need,
    Node,
    Params,
    Project,
    Result,
    Script,
    equal_to,
    schema,
)


class NodeRunMany(Action):
    """Run one shell command on many nodes at once: those in `node_ids`, or the enabled ones with `tag` or in
    `project_id` (given together, they narrow each other). Identical results are grouped, failures first.
    """

    name = "node_run_many"
    module = "node"
    level = Level.SHELL
    input_schema = schema.params(
        "command",
        command=schema.shell_code("A POSIX sh command line", minLength=1),
        node_ids={"type": "array", "items": schema.ref("node"), "minItems": 1, "maxItems": MAX_NODES},
        tag=schema.text("A whole tag, in any letter case", minLength=1),
        project_id=schema.ref("project"),
        timeout=schema.timeout(30, "Seconds after which what still runs is killed", minimum=1),
        max_bytes=schema.max_bytes(),
    )
    needs = [Need(Node, "node_ids"), Need(Project, "project_id")]

    def selectors(self, params: Params) -> list[str]:
        return [] if "node_ids" in params or "tag" in params else ["tag", "node_ids"]

    def affects(self, call: Call) -> AffectedResources:
        params, named = call.params, call.many(Node)
        load_projects(named)
        if "tag" not in params and "project_id" not in params:
            if not named:
                raise InvalidParams("Choose the nodes with node_ids, tag or project_id.", field="node_ids")
            return AffectedResources(resolved={"node_ids": sorted(node.pk for node in named)})
        chosen = call.visible(Node).filter(
            tagged(params.get("tag")),
            equal_to(project_id=params.get("project_id"), pk__in=params.get("node_ids")),
            enable=True,
        )
        nodes = list(chosen.select_related("project").order_by("pk")[: MAX_NODES + 1])
        if not nodes:
            raise nothing_matches(call.scope, "No enabled node that this token can see matches. Nothing was run.")
        if len(nodes) > MAX_NODES:
            raise InvalidParams(f"More than {MAX_NODES} nodes match, which is the limit. Nothing was run.")
        return AffectedResources(granted=nodes, resolved={"node_ids": [node.pk for node in nodes]})

    def run(self, call: Call) -> Result:
        params = call.params
        authorized = {row.pk: row for row in call.affected.granted if isinstance(row, Node)}
        nodes = [authorized[pk] for pk in call.affected.resolved["node_ids"]]
        script = Script.raw(params["command"])
        results = run_on_all(call.connector, nodes, script, timeout=params["timeout"], max_bytes=params["max_bytes"])
        done = sum(len(group["node_ids"]) for group in results if group["status"] == "done")
        return DataResult(
            {
                "total": len(nodes),
                "succeeded": done,
                "message": f"It succeeded on {done} of {len(nodes)} nodes.",
                "results": results,
            },
            is_error=done < len(nodes),
        )
