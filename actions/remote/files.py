from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from actions.remote._tool import RemoteTool
from stardust_mcp.file_edits.public import OutsideReadablePaths, Upload, inline_content
from stardust_mcp.sdk import (
    MASK,
    AffectedResources,
    Call,
    Escalate,
    Failed,
    InvalidParams,
    Level,
    Node,
    Preview,
    SummaryResult,
    Verbatim,
)


class RemoteFiles(RemoteTool):
    name = "remote_files"
    secret_params = ["content"]  # the masker cannot see into base64; the audit has the file's SHA-256 instead

    def affects(self, call: Call) -> AffectedResources:
        affected = super().affects(call)
        if call.params["operation"] == "upload" and "content" in call.params and not call.params["literalMask"]:
            _refuse_masked_text(inline_content(call.params))
        return affected

    def resolve_for_approval(self, call: Call) -> Mapping[str, Any]:
        return _upload(call).resolved if call.params["operation"] == "upload" else {}

    def preview_change(self, call: Call) -> Preview | None:
        return _upload(call).show() if call.params["operation"] == "upload" else None

    def run(self, call: Call) -> SummaryResult:
        if call.params["operation"] == "upload" and not call.params.get("localPath"):
            return self._upload_and_record(call)
        try:
            result = super().run(call)
        except OutsideReadablePaths as outside:
            raise Escalate(Level.SHELL, outside.message) from None
        if result.data and call.params["operation"] == "download":
            result.data["content"] = Verbatim(result.data["content"])
        return result

    def _upload_and_record(self, call: Call) -> SummaryResult:
        upload = _upload(call)
        upload.require_reachable()
        if call.affected.resolved.get("file") not in (None, upload.resolved["file"]):
            raise Failed("The file has changed since the upload was approved. Nothing was done; repeat the call.")
        result = super().run(call)
        change = upload.record(call.auth)
        return replace(result, data={**(result.data or {}), "change_id": change and change.pk})


def _upload(call: Call) -> Upload:
    node, path, mode = call.one(Node), call.params["remotePath"], call.params.get("mode", "")
    return Upload.prepare(call.connector, node, call.target(node), path, inline_content(call.params), mode)


def _refuse_masked_text(content: bytes) -> None:
    before, mask, _ = content.partition(MASK.encode())
    if mask and b"\0" not in content:  # a read never returns a NUL, so a binary file did not come from one
        line = before.count(b"\n") + 1
        raise InvalidParams(
            f"content has {MASK} on line {line}. That stands for a secret that was hidden when the file was read, and "
            "uploading it would destroy the secret. Nothing was written. Change the other lines with "
            "file_edit. If that very text is meant, pass literalMask: true.",
            field="content",
        )
