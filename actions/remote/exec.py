from actions._commands import preview_command, record_command
from actions.remote._tool import RemoteTool
from stardust_mcp.sdk import AffectedResources, Call, InvalidParams, Node, Preview, SummaryResult, settings


class RemoteExec(RemoteTool):
    name = "remote_exec"
    cancellable = True

    def affects(self, call: Call) -> AffectedResources:
        most = settings.STARDUST_MAX_TIMEOUT
        if "timeoutMs" in call.params and self.wait_seconds(call.params) > most:
            message = f"timeoutMs may be at most {most * 1000} on this server (STARDUST_MAX_TIMEOUT)."
            raise InvalidParams(message, field="timeoutMs")
        return AffectedResources()

    def preview_change(self, call: Call) -> Preview:
        return preview_command("Run a command", call.params["command"], [call.one(Node)])

    def run(self, call: Call) -> SummaryResult:
        record_command(call, "Command", call.params["command"], [call.one(Node)])
        return super().run(call)
