from actions.remote._tool import RemoteTool
from stardust_mcp.fleet.public import OutsideReadablePaths, inline_content
from stardust_mcp.sdk import MASK, AffectedResources, Call, Escalate, InvalidParams, Level, SummaryResult, Verbatim


class RemoteFiles(RemoteTool):
    name = "remote_files"
    secret_params = ["content"]  # the masker cannot see into base64; the audit has the file's SHA-256 instead

    def affects(self, call: Call) -> AffectedResources:
        affected = super().affects(call)
        if call.params["operation"] == "upload" and "content" in call.params and not call.params["literalMask"]:
            _refuse_masked_text(inline_content(call.params))
        return affected

    def run(self, call: Call) -> SummaryResult:
        try:
            result = super().run(call)
        except OutsideReadablePaths as outside:
            raise Escalate(Level.SHELL, outside.message) from None
        if result.data and call.params["operation"] == "download":
            result.data["content"] = Verbatim(result.data["content"])
        return result


def _refuse_masked_text(content: bytes) -> None:
    before, mask, _ = content.partition(MASK.encode())
    if mask and b"\0" not in content:  # a read never returns a NUL, so a binary file did not come from one
        line = before.count(b"\n") + 1
        raise InvalidParams(
            f"content has {MASK} on line {line}. That stands for a secret that was hidden when the file was read, and "
            "uploading it would destroy the secret. Nothing was written. Change the other lines on the node, with "
            "remote_exec. If that very text is meant, pass literalMask: true.",
            field="content",
        )
