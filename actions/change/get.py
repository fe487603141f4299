from stardust_mcp.changes.public import Change, as_seen_by
from stardust_mcp.sdk import Action, Call, Level, Need, Result, head_and_tail, iso, schema


class ChangeGet(Action):
    """One recorded change, with its diff. It says who made it, when and why, and who approved it. A command has its
    text instead of a `diff`.
    """

    name = "change_get"
    module = "change"
    level = Level.READ
    input_schema = schema.params(
        "change_id",
        change_id=schema.integer("From recent_changes, or from the action that made the change"),
        max_bytes=schema.max_bytes() | {"default": 8192},
    )
    needs = [Need(Change, "change_id")]

    def run(self, call: Call) -> Result:
        (seen,) = as_seen_by(call.scope, Change.objects.filter(pk=call.one(Change).pk))
        change, diff = seen.change, head_and_tail(seen.diff, call.params["max_bytes"])
        notes = [
            change.why_not_revertible,
            seen.diff_is_withheld
            and f"Seeing the diff needs level {Level(change.diff_level).label} where it was made.",
            diff != seen.diff and "The middle of the diff was cut; a higher max_bytes shows more.",
        ]
        return {
            "change_id": change.pk,
            "kind": change.kind,
            "summary": seen.headline,
            "status": change.status,
            "time": iso(change.create_time),
            "who": change.actor_name,
            "action": change.auth_action,
            "level": Level(change.auth_level).label,
            "reason": change.reason,
            "approver": change.approver or None,
            "app_id": change.app_id,
            "node_ids": [node.pk for node in seen.nodes],
            "job_id": seen.job_id,
            "revertible": not change.why_not_revertible,
            "reverts": change.reverts_id,
            "reverted_by": change.revert and change.revert.pk,
            "message": " ".join(note for note in notes if note),
            "diff": diff,
        }
