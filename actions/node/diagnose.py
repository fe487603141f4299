from stardust_mcp.fleet.public import OutsideReadablePaths, diagnose
from stardust_mcp.sdk import Action, Call, Escalate, Level, Need, Node, Result, schema


class NodeDiagnose(Action):
    """Start here when a node is unwell: its load, memory, disks and inodes, top processes, failed units and listening
    ports, read now. With `path`, also the largest folders below it, and its file system first in `disks`.
    What the node cannot tell is null.
    """

    name = "node_diagnose"
    module = "node"
    level = Level.READ
    input_schema = schema.params(
        "node_id",
        node_id=schema.ref("node"),
        path=schema.text("A mount point or a folder under the node's readable_paths; others need the shell level"),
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
        return {"node_id": node.pk, "node_name": node.name, **report}
