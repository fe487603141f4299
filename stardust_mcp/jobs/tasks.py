from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from stardust_mcp.core.queries import delete_in_batches
from stardust_mcp.dispatch.work import audit_ends
from stardust_mcp.jobs import queue, runner
from stardust_mcp.jobs.models import Job
from stardust_mcp.worker.pool import LeasedTaskPool
from stardust_mcp.worker.scheduler import periodic, task

MAX_RUNNING_JOBS = 32  # in each worker


@task(every=0.2)
def run_jobs(pool: LeasedTaskPool) -> None:
    pool.take(queue.due(), runner.run, limit=MAX_RUNNING_JOBS, status=Job.Status.RUNNING, started_time=timezone.now())


@task(every=1)
def recover_orphaned_jobs(pool: LeasedTaskPool) -> None:
    pool.take(Job.objects.filter(status=Job.Status.RUNNING), runner.recover, limit=MAX_RUNNING_JOBS)


@task(every=1)
def audit_ended_jobs(_pool: LeasedTaskPool) -> None:
    audit_ends(Job)


@periodic(every=3600)
def forget_old_jobs() -> None:
    cutoff = timezone.now() - timedelta(days=settings.STARDUST_RETENTION_DAYS)
    delete_in_batches(Job.objects.filter(finished_time__lt=cutoff), batch=50)
