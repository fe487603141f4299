from stardust_mcp.access.public import Approval
from stardust_mcp.sdk import Action, Call, Level, Need, Result, iso, schema


class ApprovalGet(Action):
    """Wait for a person's decision. Once a call that answered approval_required is `approved`, repeat it with the same
    arguments. An approved access_request is open until `expire_time`. Read the approver's `note`. For a plan, use
    plan_get.
    """

    name = "approval_get"
    module = "system"
    level = Level.READ
    input_schema = schema.params(
        "approval_id",
        approval_id=schema.integer("From the approval_required answer"),
        timeout=schema.timeout(0, "Seconds to wait for the decision"),
    )
    needs = [Need(Approval, "approval_id")]
    follows_up = True

    def run(self, call: Call) -> Result:
        approval = call.one(Approval)

        def decided() -> bool:
            approval.refresh_from_db(fields=["status", "expire_time", "decided_by", "note"])
            return approval.state != Approval.Status.PENDING

        call.wait_until(decided)
        return {
            "approval_id": approval.pk,
            "action": approval.auth_action,
            "status": approval.state,
            "decided_by": approval.decided_by or None,
            "note": approval.note or None,
            "expire_time": iso(approval.expire_time),
            "url": call.base_url + approval.get_absolute_url(),
        }
