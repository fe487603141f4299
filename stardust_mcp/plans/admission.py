"""A held plan follows its approval: into the queue, or to its end."""

from django.db import transaction
from django.db.models import QuerySet

from stardust_mcp.access import approvals
from stardust_mcp.access.models import Approval
from stardust_mcp.core.actor import SYSTEM, Actor
from stardust_mcp.jobs import queue
from stardust_mcp.jobs.models import Job
from stardust_mcp.plans.models import Plan, PlanStatus


def settle(plans: QuerySet[Plan]) -> None:
    """Admits or ends those that are held, and whose approval is no longer pending."""
    held = plans.filter(status=Job.Status.SUBMITTED, queue_position=None)
    decided = held.exclude(cancelled_by="", auth_approval__in=approvals.pending().values("pk"))
    for pk in list(decided.values_list("pk", flat=True)):
        with transaction.atomic():
            queue.lock_queue()
            if plan := decided.select_for_update().filter(pk=pk).first():
                _settle(plan)


def cancel(actor: Actor, plan: Plan) -> bool:
    """False if it had ended."""
    with transaction.atomic():
        queue.lock_queue()
        was_open = queue.cancel(actor, plan)
        if was_open and (approval := Approval.objects.filter(pk=plan.auth_approval or 0).first()):
            approvals.cancel(actor, approval)
    return was_open


def withdraw_requests_of_ended_plans() -> None:
    """For a plan that was cancelled as a job."""
    ended = Plan.objects.exclude(status__in=Job.OPEN).filter(auth_approval__in=approvals.pending().values("pk"))
    still_held = Plan.objects.filter(status__in=Job.OPEN, auth_approval__isnull=False).values("auth_approval")
    for approval in Approval.objects.filter(pk__in=ended.values("auth_approval")).exclude(pk__in=still_held):
        approvals.cancel(SYSTEM, approval)


def _settle(plan: Plan) -> None:
    approval = Approval.objects.filter(pk=plan.auth_approval or 0).first()
    state = approval.state if approval else Approval.Status.EXPIRED
    if plan.cancelled_by:
        _end(plan, PlanStatus.CANCELLED, f"Cancelled by {plan.cancelled_by}.")
    elif approval and state == Approval.Status.APPROVED:
        if approvals.use(approval.pk):
            Plan.objects.filter(pk=plan.pk).update(queue_position=queue.next_position())
    elif approval and state == Approval.Status.DENIED:
        _end(plan, PlanStatus.DENIED, approvals.denial_of(approval, "it"))
    elif state == Approval.Status.EXPIRED:
        late = approval and approval.decided_by
        _end(plan, PlanStatus.EXPIRED, "No worker took it up in time." if late else "Nobody decided on it in time.")
    elif state == Approval.Status.CANCELLED:
        _end(plan, PlanStatus.CANCELLED, "Its request for approval was withdrawn.")
    else:
        _end(plan, PlanStatus.CANCELLED, "Its approval was revoked, by a person or by a change to its token.")


def _end(plan: Plan, status: PlanStatus, cause: str) -> None:
    plan.spec |= {"ended_as": status}
    plan.save(update_fields=["spec_json"])
    queue.drop(plan, f"{cause} Nothing ran.")
