from typing import Any

from stardust_mcp.audit.public import Entry, Outcome
from stardust_mcp.sdk import Action, Call, Level, Result, containing, filtered_out, iso, schema


class GetAuditLog(Action):
    """This token's own calls, newest first. `held`: it was not refused, but had to wait for an approval. `window_id`:
    the approval_id of the access window in which it ran.
    """

    name = "get_audit_log"
    module = "system"
    level = Level.READ
    input_schema = schema.paged(
        success=schema.boolean("Only the calls that succeeded, or only those that did not"),
        key=schema.keyword("tool, action, arguments or error"),
    )

    def run(self, call: Call) -> Result:
        actor = call.scope.actor
        own = Entry.objects.filter(token_id=actor.token_id)
        if actor.token_id is None:  # which is so in the rows of every person, webhook and command
            own = own.filter(actor_kind=actor.kind, actor_name=actor.name)
        entries = own.filter(containing(call.params.get("key"), "tool", "action", "arguments", "error"))
        if "success" in call.params:
            entries = (entries.filter if call.params["success"] else entries.exclude)(outcome=Outcome.OK)
        return call.page(
            entries.defer("full_arguments", "output").order_by("-pk"),
            _describe,
            why_empty=lambda: filtered_out(own) or "The audit has no earlier call of yours.",
        )


def _describe(entry: Entry) -> dict[str, Any]:
    return {
        "id": entry.pk,
        "tool": entry.tool,
        "action": entry.action,
        "arguments": entry.arguments,
        "success": entry.success,
        "outcome": entry.outcome,
        "held": entry.held,
        "window_id": entry.window_id,
        "error": entry.error,
        "duration_ms": entry.duration_ms,
        "time": iso(entry.time),
        "caller_ip": entry.caller_ip,
    }
