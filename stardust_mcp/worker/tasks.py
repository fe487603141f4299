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
    now = timezone.now()
    due = Notification.objects.filter(due_at__lte=now)
    # One at a time for each receiver, so that a dead one holds one thread, and messages keep their order.
    sending = Notification.objects.filter(lease_until__gt=now).values("receiver")
    for receiver in set(due.exclude(receiver__in=sending).values_list("receiver", flat=True)):
        first = due.filter(receiver=receiver).order_by("pk").values_list("pk", flat=True)[:1]
        pool.take(due.filter(pk__in=list(first)), notifications.send, limit=64)


@periodic(every=3600)
def forget_notifications_and_sessions() -> None:
    Notification.objects.filter(
        create_time__lt=timezone.now() - timedelta(days=settings.STARDUST_RETENTION_DAYS)
    ).delete()
    call_command("clearsessions")
