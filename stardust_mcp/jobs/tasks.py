import threading
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from stardust_mcp.core.prepared import exists
from stardust_mcp.core.queries import delete_in_batches
from stardust_mcp.dispatch.work import audit_ends
from stardust_mcp.jobs import queue, runner
from stardust_mcp.jobs.models import Job
from stardust_mcp.worker.pool import LeasedTaskPool
from stardust_mcp.worker.scheduler import periodic, task

MAX_RUNNING_JOBS = 32  # in each worker
MAX_RUNNING_PLANS = 16  # counted apart, since they wait for jobs


@task(every=0.2)
def run_jobs(pool: LeasedTaskPool) -> None:
    if not exists(Job, status=Job.Status.SUBMITTED.value):
        return
    due, started = queue.due(), {"status": Job.Status.RUNNING, "started_time": timezone.now()}
    pool.take(due.exclude(kind=Job.Kind.PLAN), runner.run, limit=MAX_RUNNING_JOBS, **started)
    pool.take(due.filter(kind=Job.Kind.PLAN), _run_plan, limit=MAX_RUNNING_PLANS, **started)


@task(every=1)
def recover_orphaned_jobs(pool: LeasedTaskPool) -> None:
    running = Job.objects.filter(status=Job.Status.RUNNING)
    pool.take(running.exclude(kind=Job.Kind.PLAN), runner.recover, limit=MAX_RUNNING_JOBS)
    pool.take(running.filter(kind=Job.Kind.PLAN), _recover_plan, limit=MAX_RUNNING_PLANS)


# The pool counts running work by its function.
def _run_plan(job: Job, shutdown: threading.Event) -> None:
    runner.run(job, shutdown)


def _recover_plan(job: Job, shutdown: threading.Event) -> None:
    runner.recover(job, shutdown)


@task(every=1)
def audit_ended_jobs(_pool: LeasedTaskPool) -> None:
    audit_ends(Job)


@periodic(every=3600)
def forget_old_jobs() -> None:
    cutoff = timezone.now() - timedelta(days=settings.STARDUST_RETENTION_DAYS)
    delete_in_batches(Job.objects.filter(finished_time__lt=cutoff), batch=50)
