import json
from argparse import ArgumentParser
from typing import Any

from stardust_mcp.access import approvals
from stardust_mcp.access.models import Approval
from stardust_mcp.access.principal import for_operator
from stardust_mcp.core import cli
from stardust_mcp.core.times import iso


class Command(cli.Command):
    help = "Decide on the calls that wait for a person."

    def add_arguments(self, parser: ArgumentParser) -> None:
        self.subcommand(parser, "list", self.list_pending, listing=True)
        for handler in (self.approve, self.deny):
            self.subcommand(parser, handler.__name__, handler).add_argument("approval_id", type=int, metavar="ID")

    def list_pending(self, as_json: bool, **_: Any) -> None:
        """Show each pending call in full, unmasked but for a runbook's secret values."""
        rows = [_describe(approval) for approval in approvals.pending().order_by("pk")]
        if as_json or not rows:
            self.print_rows(rows, as_json)
            return
        for row in rows:
            whole = {part: json.dumps(row[part], ensure_ascii=False) for part in ("arguments", "resolved")}
            self.print_fields(row | whole, as_json=False)
            self.stdout.write("")

    def approve(self, approval_id: int, **_: Any) -> None:
        """Let the same call, repeated, run once."""
        self.say(f"Approved {approvals.decide(for_operator(self.actor), approval_id, approve=True)}.")

    def deny(self, approval_id: int, **_: Any) -> None:
        """Refuse the call."""
        self.say(f"Denied {approvals.decide(for_operator(self.actor), approval_id, approve=False)}.")


def _describe(approval: Approval) -> dict[str, Any]:
    request = approval.shown_request
    return {
        "id": approval.pk,
        "status": approval.state,
        "asked_by": approval.actor_name,
        "action": approval.auth_action,
        "level": approval.get_auth_level_display(),
        "targets": [f"{label.partition(':')[0]} {name}" for label, name in approval.targets.items()],
        "reason": approval.reason,
        "arguments": request.get("arguments", {}),
        "resolved": request.get("resolved", {}),
        "create_time": iso(approval.create_time),
        "expire_time": iso(approval.expire_time),
    }
