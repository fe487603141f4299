from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from stardust_mcp.core.queries import delete_in_batches
from stardust_mcp.releases import installs, jobs, pushes, versions
from stardust_mcp.releases.execution import runner
from stardust_mcp.releases.models import DeploySet, Job
from stardust_mcp.worker.pool import LeasedTaskPool
from stardust_mcp.worker.scheduler import periodic, task

MAX_RUNNING_JOBS = 32  # in each worker


@task(every=0.2)
def run_jobs(pool: LeasedTaskPool) -> None:
    pool.take(jobs.due(), runner.run, limit=MAX_RUNNING_JOBS, status=Job.Status.RUNNING, started_time=timezone.now())


@task(every=1)
def recover_orphaned_jobs(pool: LeasedTaskPool) -> None:
    pool.take(Job.objects.filter(status=Job.Status.RUNNING), runner.recover, limit=MAX_RUNNING_JOBS)


@task(every=0.5)
def check_installs(pool: LeasedTaskPool) -> None:
    pool.take(installs.due_for_check().order_by("next_check_at"), installs.check, limit=settings.STARDUST_MAX_PROBES)


@periodic(every=1)
def release_approved_runs() -> None:
    pushes.release_decided()


@periodic(every=3600)
def forget_old_jobs_and_versions() -> None:
    cutoff = timezone.now() - timedelta(days=settings.STARDUST_RETENTION_DAYS)
    delete_in_batches(Job.objects.filter(finished_time__lt=cutoff), batch=50)
    for deploy in DeploySet.objects.all():
        versions.forget_old(deploy)
