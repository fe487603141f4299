from actions.remote._tool import RemoteTool
from stardust_mcp.fleet.public import OutsideReadablePaths
from stardust_mcp.sdk import Call, Escalate, Level, SummaryResult, Verbatim


class RemoteFiles(RemoteTool):
    name = "remote_files"
    secret_params = ["content"]  # the masker cannot see into base64; the audit has the file's SHA-256 instead

    def run(self, call: Call) -> SummaryResult:
        try:
            result = super().run(call)
        except OutsideReadablePaths as outside:
            raise Escalate(Level.SHELL, outside.message) from None
        if result.data and call.params["operation"] == "download":
            result.data["content"] = Verbatim(result.data["content"])
        return result
