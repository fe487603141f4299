from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from stardust_mcp.core.prepared import exists
from stardust_mcp.core.queries import delete_in_batches
from stardust_mcp.dispatch.work import audit_ends
from stardust_mcp.fleet import delivery, probes
from stardust_mcp.fleet.models import Command, Health
from stardust_mcp.worker.pool import LeasedTaskPool
from stardust_mcp.worker.scheduler import periodic, task

MAX_RUNNING_COMMANDS = 200  # in each worker


@task(every=0.1)
def deliver_commands(pool: LeasedTaskPool) -> None:
    if exists(Command, status=Command.Status.READY.value):
        due = Command.objects.filter(status=Command.Status.READY, due_at__lte=timezone.now())
        pool.take(due.order_by("due_at"), delivery.deliver, limit=MAX_RUNNING_COMMANDS)


@task(every=2)
def notice_orphaned_commands(pool: LeasedTaskPool) -> None:
    pool.take(Command.objects.filter(status=Command.Status.RUNNING), delivery.give_up, limit=20)


@task(every=0.3)
def probe_nodes(pool: LeasedTaskPool) -> None:
    if exists(Health, next_probe_at__lte=timezone.now()):
        due = Health.objects.filter(next_probe_at__lte=timezone.now())
        pool.take(due.order_by("next_probe_at"), probes.probe_when_due, limit=settings.STARDUST_MAX_PROBES)


@task(every=1)
def audit_ended_commands(_pool: LeasedTaskPool) -> None:
    audit_ends(Command)


@periodic(every=3600)
def forget_old_commands() -> None:
    old = Command.objects.filter(create_time__lt=timezone.now() - timedelta(days=settings.STARDUST_RETENTION_DAYS))
    delete_in_batches(old.exclude(status__in=Command.OPEN), batch=200)
