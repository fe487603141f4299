from django.utils import timezone

from stardust_mcp.access import principal
from stardust_mcp.access.models import Approval
from stardust_mcp.core.addresses import public_url
from stardust_mcp.core.outages import retrying
from stardust_mcp.dispatch.dispatcher import Caller, dispatch
from stardust_mcp.protocol.failures import ApprovalRequired, Failure
from stardust_mcp.worker.scheduler import periodic


@periodic(every=1)
def repeat_approved_calls() -> None:
    """A person does not wait at their button as an agent waits at approval_get, so their call is repeated for them."""
    approved = Approval.objects.filter(status=Approval.Status.APPROVED, expire_time__gt=timezone.now())
    due = approved.filter(runs_when_approved=True, outcome="")
    for approval in due.order_by("pk"):
        if not due.filter(pk=approval.pk).update(outcome="The worker began it. The audit shows how far it got."):
            continue  # another worker has it, or the person has pressed the button again
        outcome = _repeat(approval)
        retrying(approved.filter(pk=approval.pk).update, status=Approval.Status.REVOKED)  # unless the call has used it
        retrying(Approval.objects.filter(pk=approval.pk).update, outcome=outcome)


def _repeat(approval: Approval) -> str:
    try:
        person = principal.load(approval.auth.actor)
        caller = Caller(person, public_url(), repeats_when_approved=False, approved_level=approval.auth.level)
        data = dispatch(caller, approval.auth_action, approval.request["arguments"]).data or {}
    except ApprovalRequired as asked:
        return f"It did not run, since what it would do has changed. Request {asked.details['approval_id']} asks anew."
    except Failure as failure:
        return f"It failed: {failure.message}"
    return f"It was submitted as job {data['job_id']}." if "job_id" in data else "It ran."
