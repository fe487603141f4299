from stardust_mcp.fleet.public import OutsideReadablePaths, diagnose
from stardust_mcp.sdk import Action, Call, Escalate, Level, Need, Node, Result, schema

_BRIEF_KEYS = ("findings", "not_checked", "largest_folders", "largest_folders_complete")


class NodeDiagnose(Action):
    """Start here when a node is unwell. `findings`, worst first, covers full disks and inodes, deleted files that a
    process holds open, OOM kills, CPU, memory and I/O pressure, restart loops, open-file limits and clock drift;
    `not_checked` names the gaps. Then come load, memory, disks, top processes, failed units and listening ports, null
    where the node cannot tell. With `path`, also the largest folders below it, and its file system first in `disks`.
    """

    name = "node_diagnose"
    module = "node"
    level = Level.READ
    input_schema = schema.params(
        "node_id",
        node_id=schema.ref("node"),
        path=schema.text("A mount point or a folder under the node's readable_paths; others need the shell level"),
        brief=schema.boolean("Only findings, not_checked and any largest folders: a much shorter reply", default=False),
        timeout=schema.timeout(30, "Seconds that it may take", minimum=10),
    )
    needs = [Need(Node, "node_id")]

    def run(self, call: Call) -> Result:
        node = call.one(Node)
        try:
            report = diagnose(
                call.connector,
                call.target(node),
                path=call.params.get("path", ""),
                confined=call.auth.level < Level.SHELL,
                timeout=call.params["timeout"],
            )
        except OutsideReadablePaths as outside:
            raise Escalate(Level.SHELL, f"{outside.message} A mount point, such as /, does not.") from None
        if call.params["brief"]:
            report = {key: value for key, value in report.items() if key in _BRIEF_KEYS}
        return {"findings": report.pop("findings"), "node_id": node.pk, "node_name": node.name, **report}
