from typing import Any

from actions.app._control import APP_AND_ONE_OF_ITS_NODES
from stardust_mcp.releases.public import Install, client_name, installs_of, read_install_log
from stardust_mcp.sdk import (
    Action,
    AffectedResources,
    App,
    Call,
    DataResult,
    Failure,
    InvalidParams,
    Level,
    Node,
    Result,
    in_parallel,
    schema,
)


class AppLogs(Action):
    """The last lines of an app's log. They come from every install, or from the one on a node. `grep` filters on the
    node, before the lines are counted.
    """

    name = "app_logs"
    module = "app"
    level = Level.READ
    input_schema = schema.params(
        "app_id",
        app_id=schema.ref("app"),
        node_id=schema.ref("node, to read that one only"),
        since=schema.text('With the systemd and docker runners: an age such as "30m", or an ISO 8601 time'),
        grep=schema.text("Only lines that contain this literal text"),
        lines=schema.integer("How many of the last lines, for each install", default=100, minimum=1, maximum=5000),
        max_bytes=schema.max_bytes(),
        timeout=schema.timeout(30, "Seconds that it may take", minimum=1),
    )
    needs = APP_AND_ONE_OF_ITS_NODES

    def affects(self, call: Call) -> AffectedResources:
        return AffectedResources(touched=[install.node for install in installs_of(call.one(App), call.maybe(Node))])

    def run(self, call: Call) -> Result:
        app, connector = call.one(App), call.log_connector
        targets = {install: call.target(install.node) for install in installs_of(app, call.maybe(Node))}
        options = {name: call.params[name] for name in ("lines", "since", "grep", "timeout") if name in call.params}
        share = call.params["max_bytes"] // len(targets) or 1

        def read(install: Install) -> dict[str, Any]:
            try:
                log = read_install_log(connector, install.launch, targets[install], max_bytes=share, **options)
            except InvalidParams:
                raise
            except Failure as failure:
                return {"ok": False, "lines": 0, "output": "", "truncated": False, "message": failure.message}
            return {"ok": True, "lines": log.lines, "output": log.text, "truncated": log.truncated, "message": log.note}

        found = dict(in_parallel(read, list(targets)))
        nodes = [
            {"node_id": each.node_id, "node_name": each.node.name, "client": client_name(each), **found[each]}
            for each in targets
        ]
        data = {"app_id": app.pk, "app_name": app.name, "nodes": nodes}
        return DataResult(data, is_error=not any(node["ok"] for node in nodes))
