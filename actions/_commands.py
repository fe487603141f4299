"""How the actions that run a command record it, and show it to an approver."""

from collections.abc import Sequence
from typing import Any

from stardust_mcp.changes.public import Change, masked_code, names_of
from stardust_mcp.sdk import App, Call, Level, Node, Preview, PreviewPart


def record_command(
    call: Call, summary: str, code: str, nodes: Sequence[Node], *, app: App | None = None, queued: Sequence[Any] = ()
) -> Change:
    """The summary is for every reader, so it must hold nothing of the caller's text."""
    return call.record_change(
        summary, nodes=nodes, app=app, kind=Change.COMMAND, diff=code, diff_level=Level.SHELL, commands=queued
    )


def preview_command(summary: str, code: str, nodes: Sequence[Node]) -> Preview:
    where = f" on {names_of(nodes)}" if nodes else ""
    parts = [PreviewPart("Command", masked_code(code), "script")]
    if len(nodes) > 1:
        parts.append(PreviewPart(f"{len(nodes)} nodes", ", ".join(node.name for node in nodes)))
    return Preview(summary + where, parts)
