from actions._selection import SELECTION, escalate_if_outside, on_each_node, selected_nodes
from stardust_mcp.comparison.public import LISTINGS, SnapshotReader, compare
from stardust_mcp.sdk import (
    Action,
    AffectedResources,
    Call,
    DataResult,
    InvalidParams,
    Level,
    Result,
    schema,
)


class NodeCompare(Action):
    """Find the odd node out: compare a file, packages, units, ports or system. Choose the nodes with one of `node_ids`,
    `tag`, `project_id` and `app_id`, and give `path` or `what`. Equal nodes form a group, the largest first. Each other
    group has a unified diff against that one, so `+` lines are its own. `note` tells of what a diff cannot show: a
    missing, binary or huge file, line endings, or a difference inside a masked value.
    """

    name = "node_compare"
    module = "node"
    level = Level.READ
    input_schema = schema.params(
        **SELECTION.properties,
        path=schema.text(
            "One file, not a folder or a glob; remote_files lists a folder. Outside the nodes' readable_paths and "
            "writable_paths it needs the shell level"
        ),
        what=schema.choice("Instead of path. system is the OS, kernel, CPUs, memory and some limits", LISTINGS),
        max_bytes=schema.max_bytes() | {"description": "Most bytes of all diffs together", "default": 8192},
        timeout=schema.timeout(30, "Seconds that it may take", minimum=1),
    )
    needs = SELECTION.needs

    def affects(self, call: Call) -> AffectedResources:
        return SELECTION.affects(call)

    def run(self, call: Call) -> Result:
        params = call.params
        path, what = params.get("path", ""), params.get("what", "")
        if bool(path) == bool(what):
            raise InvalidParams(f"Give exactly one of path and what ({', '.join(LISTINGS)}).", field="path")
        reader = SnapshotReader(call.connector, path=path, what=what, confined=call.auth.level < Level.SHELL)
        outcomes = on_each_node(selected_nodes(call), reader.read, timeout=params["timeout"])
        found = {outcome.node: outcome.value for outcome in outcomes if outcome.value}
        escalate_if_outside(call, outcomes)
        report = compare(found, unread=len(outcomes) - len(found), max_bytes=params["max_bytes"])
        return DataResult(report | {"nodes": [outcome.describe() for outcome in outcomes]}, is_error=not found)
