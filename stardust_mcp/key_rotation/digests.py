"""Open approvals and jobs are bound to keyed digests, so the key that makes those changes only while none is open."""

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from stardust_mcp.access.models import Approval
from stardust_mcp.core.models import RetiredKey
from stardust_mcp.jobs import queue
from stardust_mcp.jobs.models import Job


def still_by_former_key() -> QuerySet[RetiredKey]:
    return RetiredKey.objects.filter(makes_digests=True)


def switch_if_idle() -> None:
    if not still_by_former_key().exists():
        return
    with transaction.atomic():
        queue.lock_queue()
        binding = Approval.objects.filter(
            status__in=[*Approval.OPEN, Approval.Status.DENIED], expire_time__gt=timezone.now()
        )
        if binding.exists() or Job.objects.filter(status__in=Job.OPEN).exists():
            return
        # Nothing looks these up any more, and with the former key they would confirm a guess at a secret argument.
        lapsed = Approval.objects.filter(status__in=Approval.OPEN, expire_time__lte=timezone.now())
        lapsed.update(status=Approval.Status.EXPIRED)
        Approval.objects.exclude(status__in=Approval.OPEN).update(fingerprint="")
        Job.objects.filter(kind__in=[*Job.SCRIPT_KINDS, Job.Kind.PLAN]).update(fingerprint="")
        still_by_former_key().update(makes_digests=False)
