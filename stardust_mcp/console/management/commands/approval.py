import json
from argparse import ArgumentParser
from collections.abc import Iterator
from typing import Any

from stardust_mcp.access import approvals, windows
from stardust_mcp.access.models import Approval
from stardust_mcp.access.principal import for_operator
from stardust_mcp.console import held_calls
from stardust_mcp.console.expect_wording import in_words
from stardust_mcp.console.held_calls import HeldCall
from stardust_mcp.core import cli
from stardust_mcp.core.text import visible
from stardust_mcp.core.times import iso

_MAX_CONTENT = 200  # characters of an upload's base64, in the listing for people


class Command(cli.Command):
    help = "Decide on the calls, plans and access windows that wait for a person."

    def add_arguments(self, parser: ArgumentParser) -> None:
        self.subcommand(parser, "list", self.list_open, listing=True)
        for handler in (self.approve, self.deny, self.revoke):
            child = self.subcommand(parser, handler.__name__, handler)
            child.add_argument("approval_id", type=int, metavar="ID")
            if handler != self.revoke:
                child.add_argument("--note", default="", metavar="TEXT", help="for whoever asked")

    def list_open(self, as_json: bool, **_: Any) -> None:
        """Show each pending request in full, unmasked but for a runbook's secret values, and each open window."""
        listed = list((approvals.pending() | windows.open_now()).order_by("pk"))
        if as_json or not listed:
            self.print_rows(list(map(_describe, listed)), as_json)
            return
        for approval in listed:
            self._print(approval)

    def approve(self, approval_id: int, note: str, **_: Any) -> None:
        """Let a call run once when it is repeated, run a plan, or open a window."""
        approval = approvals.decide(for_operator(self.actor), approval_id, approve=True, note=note)
        self.say(f"Approved {approval}. {held_calls.effect_of_approving(approval)}")

    def deny(self, approval_id: int, note: str, **_: Any) -> None:
        """Refuse the request."""
        self.say(f"Denied {approvals.decide(for_operator(self.actor), approval_id, approve=False, note=note)}.")

    def revoke(self, approval_id: int, **_: Any) -> None:
        """End an open window, or take back an approval that was not used yet."""
        self.say(f"Revoked {approvals.revoke(for_operator(self.actor), approval_id)}.")

    def _print(self, approval: Approval) -> None:
        row, calls = _describe(approval), held_calls.calls_of(approval)
        if row["kind"] == "plan":
            row |= {name: row["arguments"][name] for name in ("title", "on_failure")}
        elif row["kind"] == "call":
            row |= {"arguments": _arguments(calls[0]), "resolved": json.dumps(row["resolved"], ensure_ascii=False)}
        fields = {name: value for name, value in row.items() if isinstance(value, str | int) or name == "targets"}
        self.print_fields(fields, as_json=False)
        if row["kind"] != "window":
            self.stdout.write(visible("\n".join(line for call in calls for line in _preview_lines(approval, call))))
        self.stdout.write("")


def _describe(approval: Approval) -> dict[str, Any]:
    return {
        "id": approval.pk,
        "kind": held_calls.kind_of(approval),
        "status": approval.state,
        "asked_by": approval.actor_name,
        "action": approval.auth_action,
        "level": approval.get_auth_level_display(),
        "window_minutes": approval.window_minutes,
        "targets": [f"{label.partition(':')[0]} {name}" for label, name in approval.targets.items()],
        "reason": approval.reason,
        "arguments": held_calls.arguments_of(approval),
        "resolved": approval.request.get("resolved", {}),
        "previews": approval.previews.get("calls", []),
        "decided_by": approval.decided_by or None,
        "create_time": iso(approval.create_time),
        "expire_time": iso(approval.expire_time),
    }


def _arguments(call: HeldCall) -> str:
    arguments, content = call.arguments, call.arguments.get("content", "")
    if call.action == "remote_files" and len(content) > _MAX_CONTENT:
        arguments = arguments | {"content": f"({len(content)} characters, which --json shows)"}
    return json.dumps(arguments, ensure_ascii=False)


def _preview_lines(approval: Approval, call: HeldCall) -> Iterator[str]:
    """Every line that a caller or a node wrote is behind a bar, so that none can pass for a heading."""
    preview = call.preview
    summary = preview.summary.replace("\n", " ") if preview and call.has_preview else f"{call.action} has no preview"
    final = " [cannot be undone]" if preview and not preview.revertible else ""
    yield f"  Step {call.number}{final}: {summary}" if call.number else f"  Preview{final}: {summary}"
    parts = [(part.title, part.text) for part in preview.parts] if preview else []
    if call.number:
        parts += [("Targets", ", ".join(approval.targets[label] for label in call.targets))] if call.targets else []
        parts.append((f"Arguments of {call.action}", _arguments(call)))
    if call.expect:
        parts.append(("Fails unless, in its result", in_words(call.expect)))
    for title, text in parts:
        yield "    " + title.replace("\n", " ")
        yield from (f"    | {line}" for line in text.removesuffix("\n").split("\n"))
