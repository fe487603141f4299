from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from stardust_mcp.core.queries import delete_in_batches
from stardust_mcp.monitor.alarms import alertmanager, conditions
from stardust_mcp.monitor.models import Alarm
from stardust_mcp.monitor.traces import fragments, retention
from stardust_mcp.worker.scheduler import periodic


@periodic(every=2)
def watch_for_alarms() -> None:
    conditions.watch()
    alertmanager.end_silent()


@periodic(every=10)
def settle_held_spans() -> None:
    fragments.settle()


@periodic(every=300)
def forget_old_traces_and_alarms() -> None:
    retention.forget_old()
    long_ago = timezone.now() - timedelta(days=settings.STARDUST_RETENTION_DAYS)
    delete_in_batches(Alarm.objects.filter(end_time__lt=long_ago))
