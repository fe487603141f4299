from actions.remote._tool import RemoteTool
from stardust_mcp.sdk import Params


class RemotePanel(RemoteTool):
    name = "remote_panel"

    def wait_seconds(self, params: Params) -> float:
        return 0
