from django.conf import settings

from stardust_mcp.releases import installs, pushes, versions
from stardust_mcp.releases.models import DeploySet
from stardust_mcp.worker.pool import LeasedTaskPool
from stardust_mcp.worker.scheduler import periodic, task


@task(every=0.5)
def check_installs(pool: LeasedTaskPool) -> None:
    pool.take(installs.due_for_check().order_by("next_check_at"), installs.check, limit=settings.STARDUST_MAX_PROBES)


@periodic(every=1)
def release_approved_runs() -> None:
    pushes.release_decided()


@periodic(every=3600)
def forget_old_versions() -> None:
    for deploy in DeploySet.objects.all():
        versions.forget_old(deploy)
