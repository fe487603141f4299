from datetime import timedelta

from django.conf import settings
from django.core.management import call_command
from django.utils import timezone

from stardust_mcp.core import notifications
from stardust_mcp.core.models import Notification
from stardust_mcp.worker.pool import LeasedTaskPool
from stardust_mcp.worker.scheduler import periodic, task


@task(every=1)
def send_notifications(pool: LeasedTaskPool) -> None:
    if first := notifications.next_in_line():
        pool.take(Notification.objects.filter(pk__in=first, due_at__lte=timezone.now()), notifications.send, limit=64)


@periodic(every=3600)
def forget_notifications_and_sessions() -> None:
    Notification.objects.filter(
        create_time__lt=timezone.now() - timedelta(days=settings.STARDUST_RETENTION_DAYS)
    ).delete()
    call_command("clearsessions")
