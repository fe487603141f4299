from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from stardust_mcp.core.notifications import notify
from stardust_mcp.core.prepared import exists
from stardust_mcp.jobs.models import Job, Step
from stardust_mcp.plans import admission
from stardust_mcp.plans.models import Plan
from stardust_mcp.worker.pool import LeasedTaskPool
from stardust_mcp.worker.scheduler import periodic, task

SLOW_MINUTES = 30


@task(every=0.5)
def settle_held_plans(_pool: LeasedTaskPool) -> None:
    if exists(Job, status=Job.Status.SUBMITTED.value):
        admission.settle(Plan.objects.all())


@periodic(every=5)
def withdraw_requests_of_ended_plans() -> None:
    admission.withdraw_requests_of_ended_plans()


@periodic(every=60)
def report_slow_plans() -> None:
    """Nobody may be watching, while the plan is half done and other jobs wait for it."""
    started = timezone.now() - timedelta(minutes=SLOW_MINUTES)
    unreported = Plan.objects.filter(status=Plan.Status.RUNNING, started_time__lt=started, message="")
    message = f"It has run for more than {SLOW_MINUTES} minutes, and jobs on its nodes and apps wait for it."
    for plan in unreported:
        step = plan.steps.filter(status=Step.Status.RUNNING).first()
        with transaction.atomic():
            if unreported.filter(pk=plan.pk).update(message=message):
                body = f"Asked by {plan.actor_name}. {message} Now running: {step or 'no step'}."
                notify(f"{plan} of {plan.title}: still running", body, plan.project_ids)
