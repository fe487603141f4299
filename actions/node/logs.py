from actions.node._log_source import log_source
from stardust_mcp.fleet.public import OutsideReadablePaths, read_log
from stardust_mcp.sdk import Action, Call, Escalate, Level, Need, Node, Result, schema


class NodeLogs(Action):
    """The last lines of a file, a unit's journal or a container's log. Give one of `unit`, `path` and `container`.
    `grep` filters on the node, before the lines are counted. A rotated file may be compressed.
    """

    name = "node_logs"
    module = "node"
    level = Level.READ
    input_schema = schema.params(
        "node_id",
        node_id=schema.ref("node"),
        unit=schema.text("A systemd unit"),
        path=schema.text("A file under the node's readable_paths; others need the shell level"),
        container=schema.text("A Docker container"),
        since=schema.text('For a unit or a container: an age such as "30m", or an ISO 8601 time'),
        grep=schema.text("Only lines that contain this literal text"),
        lines=schema.integer("How many of the last lines", default=100, minimum=1, maximum=5000),
        max_bytes=schema.max_bytes(),
        timeout=schema.timeout(30, "Seconds that it may take", minimum=1),
    )
    needs = [Need(Node, "node_id")]

    def run(self, call: Call) -> Result:
        node, params = call.one(Node), call.params
        try:
            log = read_log(
                call.log_connector,
                call.target(node),
                log_source(call),
                **{name: params[name] for name in ("lines", "since", "grep", "max_bytes", "timeout") if name in params},
            )
        except OutsideReadablePaths as outside:
            raise Escalate(Level.SHELL, outside.message) from None
        return {
            "node_id": node.pk,
            "node_name": node.name,
            "lines": log.lines,
            "output": log.text,
            "truncated": log.truncated,
            "total_bytes": log.total_bytes,
            "message": log.note,
        }
