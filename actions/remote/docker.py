from actions.remote._state import LOOK_SECONDS, StateTool
from stardust_mcp.fleet.public import container_state, control_container
from stardust_mcp.sdk import Call, Node, Revert


class RemoteDocker(StateTool):
    name = "remote_docker"
    kind = "container"
    settles_as = {
        **dict.fromkeys(("running", "restarting"), "running"),
        **dict.fromkeys(("exited", "created"), "stopped"),
        "paused": "paused",
    }

    def read_state(self, access: Call | Revert, node: Node, name: str) -> str:
        return container_state(access.connector, access.target(node), name, timeout=LOOK_SECONDS)

    def control(self, revert: Revert, node: Node, operation: str, name: str, timeout: float) -> None:
        control_container(revert.connector, revert.target(node), operation, name, timeout=timeout)
