"""Tools, results and failures in the form that a revision gives them."""

from typing import Any

from stardust_mcp.protocol.failures import Failure
from stardust_mcp.protocol.jsontext import dumps
from stardust_mcp.protocol.revisions import Revision
from stardust_mcp.protocol.tools import DataResult, SummaryResult, Tool


def render_tool(tool: Tool, revision: Revision) -> dict[str, Any]:
    rendered = {"name": tool.name, "description": tool.description, "inputSchema": dict(tool.input_schema)}
    if revision.has_annotations:
        destructive = tool.destructive and not tool.read_only
        rendered["annotations"] = {"readOnlyHint": tool.read_only, "destructiveHint": destructive}
    return rendered


def render_result(result: DataResult | SummaryResult, revision: Revision) -> dict[str, Any]:
    if isinstance(result, SummaryResult):
        summary = " ".join(result.summary.splitlines())  # it may quote a path, or what a node said
        content = [_text(summary if result.ok else f"FAILED: {summary}")]
        if result.data is not None:
            content.append(_text(f"```json\n{dumps(result.data)}\n```"))
        return {"content": content, "isError": not result.ok}
    rendered: dict[str, Any] = {"content": [_text(dumps(result.data))], "isError": result.is_error}
    if revision.has_structured_content:
        rendered["structuredContent"] = result.data
    return rendered


def render_failure(failure: Failure, revision: Revision) -> dict[str, Any]:
    """A failure as a result. Its details are in the text too, which is all that many clients show a model."""
    error = {**failure.details, "code": failure.code, "kind": failure.kind, "message": failure.message}
    return render_result(DataResult({"error": error}, is_error=True), revision)


def _text(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}
