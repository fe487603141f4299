"""The part of the approval page that says what will happen."""

import json
import re
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any

from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from stardust_mcp.access.models import Approval
from stardust_mcp.console import held_calls
from stardust_mcp.console.expect_wording import in_words
from stardust_mcp.console.held_calls import HeldCall
from stardust_mcp.core.text import visible
from stardust_mcp.fleet.models import Node
from stardust_mcp.remote.target import Kind

_FOLDED_FROM = 2000  # characters, of a value that was hidden until the approver asked for it


def describe(approval: Approval, *, revealed: bool) -> dict[str, Any]:
    kind, arguments = held_calls.kind_of(approval), approval.request.get("arguments", {})
    described: dict[str, Any] = {"kind": kind, "targets": _by_type(approval, approval.targets)}
    if kind == "window":
        return described | _describe_window(approval, arguments)
    calls = held_calls.calls_of(approval)
    described["calls"] = [_describe_call(approval, call, revealed=revealed) for call in calls]
    if kind == "plan":
        described |= {
            "plan_title": arguments["title"],
            "reverts": arguments["on_failure"] == "revert",
            "final_steps": [call.number for call in calls if call.preview and not call.preview.revertible],
        }
    return described


def quoting(sentence: str, arguments: Mapping[str, Any]) -> SafeString:
    """The platform's sentence, with the caller's paths and phrases in it set apart."""
    given = (each for value in arguments.values() for each in (value if isinstance(value, list) else [value]))
    phrases = {each for each in given if isinstance(each, str) and re.search(r"[^\w.-]", each)}
    found = (match for each in phrases if each in sentence for match in re.finditer(re.escape(each), sentence))
    quoted = {index for match in found for index in range(*match.span())}
    runs = groupby(enumerate(sentence), key=lambda each: each[0] in quoted)
    pieces = ((is_quoted, visible("".join(character for _, character in run))) for is_quoted, run in runs)
    return format_html_join(
        "", "{}", ((format_html("<code>{}</code>", text) if is_quoted else text,) for is_quoted, text in pieces)
    )


def _describe_window(approval: Approval, arguments: Mapping[str, Any]) -> dict[str, Any]:
    node_ids = arguments.get("node_ids", ())
    named = {*(f"node:{pk}" for pk in node_ids), *(f"app:{pk}" for pk in arguments.get("app_ids", ()))}
    return {
        "targets": _by_type(approval, [label for label in approval.targets if label in named]),
        "nodes_of_apps": [visible(name) for label, name in approval.targets.items() if label not in named],
        "has_local_node": Node.objects.filter(pk__in=node_ids, kind=Kind.LOCAL).exists(),
    }


def _describe_call(approval: Approval, call: HeldCall, *, revealed: bool) -> dict[str, Any]:
    concealed = call.concealed_arguments
    hidden = [name for name, value in call.arguments.items() if concealed.get(name) != value]
    return {
        "held": call,
        "summary": quoting(call.preview.summary if call.preview else f"Run {call.action}", call.arguments),
        "parts": [(quoting(part.title, call.arguments), part) for part in call.preview.parts] if call.preview else [],
        "targets": [(kind, names) for kind, names in _by_type(approval, call.targets) if kind != "runbook"],
        "expect": call.expect and in_words(call.expect),
        "arguments": _spelled(call.arguments, may_fold=hidden) if revealed else _spelled(concealed),
        "resolved": _spelled(call.resolved),
        "hidden": [] if revealed else hidden,
        "is_unfolded": not call.has_preview or call.preview_masks_something_new or (revealed and bool(hidden)),
    }


def _by_type(approval: Approval, labels: Iterable[str]) -> list[tuple[str, list[str]]]:
    names: dict[str, list[str]] = {}
    for label in labels:
        names.setdefault(label.partition(":")[0], []).append(visible(approval.targets.get(label, label)))
    return sorted(names.items())


def _spelled(values: Mapping[str, Any], may_fold: Iterable[str] = ()) -> list[dict[str, Any]]:
    """Each value in full: text as it is, anything else as JSON. The numbers and flags come last."""
    parts = []
    for name, value in values.items():
        text = value if isinstance(value, str) and value else json.dumps(value, indent=2, ensure_ascii=False)
        is_block, is_folded = isinstance(value, str | list | dict), name in may_fold and len(text) > _FOLDED_FROM
        parts.append(
            {"name": name, "text": text, "lines": text.count("\n") + 1, "is_block": is_block, "is_folded": is_folded}
        )
    return sorted(parts, key=lambda part: (not part["is_block"], -len(part["text"])))
