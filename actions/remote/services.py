from actions.remote._state import LOOK_SECONDS, StateTool
from stardust_mcp.fleet.public import control_service, service_status
from stardust_mcp.sdk import Call, Node, Revert


class RemoteServices(StateTool):
    name = "remote_services"
    kind = "service"
    settles_as = {
        **dict.fromkeys(("active", "activating", "reloading"), "running"),
        **dict.fromkeys(("inactive", "deactivating", "failed"), "stopped"),
    }

    def read_state(self, access: Call | Revert, node: Node, name: str) -> str:
        report, _ = service_status(access.connector, access.target(node), [name], timeout=LOOK_SECONDS)
        return next(("not-found" if each.sub == "not-found" else each.active for each in report.services), "unknown")

    def control(self, revert: Revert, node: Node, operation: str, name: str, timeout: float) -> None:
        control_service(revert.connector, revert.target(node), operation, name, timeout=timeout)
