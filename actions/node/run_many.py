from actions._commands import preview_command, record_command
from actions._selection import Selection, matching_nodes, selected_nodes
from stardust_mcp.fleet.public import run_on_all
from stardust_mcp.sdk import Action, AffectedResources, Call, DataResult, Level, Params, Preview, Result, Script, schema

_SELECTION = Selection("node_ids", "tag", "project_id")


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
        **_SELECTION.properties,
        timeout=schema.timeout(30, "Seconds after which what still runs is killed", minimum=1),
        max_bytes=schema.max_bytes(),
    )
    needs = _SELECTION.needs

    def selectors(self, params: Params) -> list[str]:
        return [] if "node_ids" in params or "tag" in params else ["tag", "node_ids"]

    def affects(self, call: Call) -> AffectedResources:
        return matching_nodes(call)

    def preview_change(self, call: Call) -> Preview:
        return preview_command("Run a command", call.params["command"], selected_nodes(call))

    def run(self, call: Call) -> Result:
        params, nodes = call.params, selected_nodes(call)
        script = Script.raw(params["command"])
        change = record_command(call, "Command", params["command"], nodes)
        results = run_on_all(call.connector, nodes, script, timeout=params["timeout"], max_bytes=params["max_bytes"])
        done = sum(len(group["node_ids"]) for group in results if group["status"] == "done")
        return DataResult(
            {
                "total": len(nodes),
                "succeeded": done,
                "message": f"It succeeded on {done} of {len(nodes)} nodes.",
                "change_id": change.pk,
                "results": results,
            },
            is_error=done < len(nodes),
        )
