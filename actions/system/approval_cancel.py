from stardust_mcp.access.public import Approval, are_own_requests, cancel_approval
from stardust_mcp.sdk import Action, Call, Forbidden, Level, Need, Result, schema


class ApprovalCancel(Action):
    """Withdraw a request for approval, or end an access window."""

    name = "approval_cancel"
    module = "system"
    level = Level.READ  # a call at `read` can be held too
    input_schema = schema.params("approval_id", approval_id=schema.integer("From the answer that held the call"))
    needs = [Need(Approval, "approval_id")]
    follows_up = True

    @property
    def read_only(self) -> bool:
        return False

    def run(self, call: Call) -> Result:
        approval = call.one(Approval)
        if not are_own_requests(call.auth.actor, [approval]):
            raise Forbidden("Only whoever asked can withdraw a request. An approver denies or revokes it.")
        cancelled = cancel_approval(call.auth.actor, approval)
        message = "It is withdrawn." if cancelled else f"It was {approval.state} already."
        return {"approval_id": approval.pk, "status": approval.state, "cancelled": cancelled, "message": message}
