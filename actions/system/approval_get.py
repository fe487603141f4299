from stardust_mcp.access.public import Approval, approval_decided
from stardust_mcp.sdk import Action, Call, Level, Need, Result, Wait, iso, schema


class ApprovalGet(Action):
    """Wait for a person's decision. Once a call that answered approval_required is `approved`, repeat it with the same
    arguments. An approved access_request is open until `expire_time`. Read the approver's `note`. For a plan, use
    plan_get.
    """

    name = "approval_get"
    module = "system"
    level = Level.READ
    returns_wait = True
    input_schema = schema.params(
        "approval_id",
        approval_id=schema.integer("From the approval_required answer"),
        timeout=schema.timeout(0, "Seconds to wait for the decision"),
    )
    needs = [Need(Approval, "approval_id")]
    follows_up = True

    def run(self, call: Call) -> Wait:
        approval = call.one(Approval)
        return Wait(approval_decided(approval), lambda: _describe(approval, call.base_url))


def _describe(approval: Approval, base_url: str) -> Result:
    return {
        "approval_id": approval.pk,
        "action": approval.auth_action,
        "status": approval.state,
        "decided_by": approval.decided_by or None,
        "note": approval.note or None,
        "expire_time": iso(approval.expire_time),
        "url": base_url + approval.get_absolute_url(),
    }
