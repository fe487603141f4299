from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from stardust_mcp.changes import statuses
from stardust_mcp.changes.models import Change
from stardust_mcp.core.queries import delete_in_batches
from stardust_mcp.worker.pool import LeasedTaskPool
from stardust_mcp.worker.scheduler import periodic, task


@task(every=2)
def settle_changes(_pool: LeasedTaskPool) -> None:
    statuses.settle()


@periodic(every=3600)
def forget_old_changes() -> None:
    """With them go the earlier contents of files."""
    old = Change.objects.filter(create_time__lt=timezone.now() - timedelta(days=settings.STARDUST_RETENTION_DAYS))
    delete_in_batches(old.exclude(status=Change.Status.RUNNING), batch=20)
