from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from stardust_mcp.access.models import Approval
from stardust_mcp.core.queries import delete_in_batches
from stardust_mcp.worker.scheduler import periodic


@periodic(every=60)
def expire_approvals() -> None:
    now = timezone.now()
    Approval.objects.filter(status__in=Approval.OPEN, expire_time__lte=now).update(status=Approval.Status.EXPIRED)
    delete_in_batches(Approval.objects.filter(expire_time__lt=now - timedelta(days=settings.STARDUST_RETENTION_DAYS)))
