from actions.remote._tool import RemoteTool
from stardust_mcp.sdk import AffectedResources, Call, InvalidParams, settings


class RemoteExec(RemoteTool):
    name = "remote_exec"
    cancellable = True

    def affects(self, call: Call) -> AffectedResources:
        most = settings.STARDUST_MAX_TIMEOUT
        if "timeoutMs" in call.params and self.wait_seconds(call.params) > most:
            message = f"timeoutMs may be at most {most * 1000} on this server (STARDUST_MAX_TIMEOUT)."
            raise InvalidParams(message, field="timeoutMs")
        return AffectedResources()
