from actions.remote._tool import RemoteTool
from stardust_mcp.core.masking import Verbatim
from stardust_mcp.protocol.tools import SummaryResult
from stardust_mcp.remote.confinement import OutsideReadablePaths
from stardust_mcp.sdk import Call, Escalate, Level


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
