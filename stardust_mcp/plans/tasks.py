from stardust_mcp.plans import admission
from stardust_mcp.plans.models import Plan
from stardust_mcp.worker.pool import LeasedTaskPool
from stardust_mcp.worker.scheduler import periodic, task


@task(every=0.5)
def settle_held_plans(_pool: LeasedTaskPool) -> None:
    admission.settle(Plan.objects.all())


@periodic(every=5)
def withdraw_requests_of_ended_plans() -> None:
    admission.withdraw_requests_of_ended_plans()
