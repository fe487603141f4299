from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from stardust_mcp.catalog import commands
from stardust_mcp.catalog.models import Instance, InstanceCommand, ServiceProvider
from stardust_mcp.core.queries import delete_in_batches
from stardust_mcp.dispatch.work import audit_ends
from stardust_mcp.worker.pool import LeasedTaskPool
from stardust_mcp.worker.scheduler import periodic, task


@task(every=1)
def audit_ended_instance_commands(_pool: LeasedTaskPool) -> None:
    audit_ends(InstanceCommand)


@periodic(every=30)
def expire_instances() -> None:
    now = timezone.now()
    long_ago = now - timedelta(days=settings.STARDUST_RETENTION_DAYS)
    Instance.objects.filter(expire_time__lte=now).delete()
    ServiceProvider.objects.filter(expire_time__lte=now).exclude(ServiceProvider.SET_BY_OPERATOR).delete()
    commands.expire_overdue(InstanceCommand.objects.all())
    delete_in_batches(InstanceCommand.objects.filter(expire_time__lt=long_ago), batch=200)
