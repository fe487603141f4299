from django.conf import settings
from django.utils import timezone

from stardust_mcp.core.prepared import exists
from stardust_mcp.jobs.models import Job
from stardust_mcp.releases import installs, pushes, versions
from stardust_mcp.releases.models import DeploySet, Install
from stardust_mcp.worker.pool import LeasedTaskPool
from stardust_mcp.worker.scheduler import periodic, task


@task(every=0.5)
def check_installs(pool: LeasedTaskPool) -> None:
    if exists(Install, next_check_at__lte=timezone.now()):
        due = installs.due_for_check().order_by("next_check_at")
        pool.take(due, installs.check, limit=settings.STARDUST_MAX_PROBES)


@periodic(every=1)
def release_approved_runs() -> None:
    if exists(Job, status=Job.Status.SUBMITTED.value):
        pushes.release_decided()


@periodic(every=3600)
def forget_old_versions() -> None:
    for deploy in DeploySet.objects.all():
        versions.forget_old(deploy)
