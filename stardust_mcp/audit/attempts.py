"""Failed authentications and calls past a rate limit, counted by the minute, so that a flood cannot fill the disk."""

import logging
from datetime import timedelta

from django.db import Error as DatabaseError
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from stardust_mcp.audit.models import FailedAttempts, Kind, Outcome
from stardust_mcp.audit.record import Record
from stardust_mcp.audit.writer import in_memory, store

MAX_SOURCES_A_MINUTE = 10

log = logging.getLogger(__name__)


def count_failure(address: str, reason: str) -> bool:
    """`reason` is our own wording, never the caller's text. True for a source's first failure in this minute."""
    minute = timezone.now().replace(second=0, microsecond=0)
    tallies = FailedAttempts.objects.filter(minute=minute)
    try:
        if tallies.filter(address=address, reason=reason).update(count=F("count") + 1):
            return False
        if tallies.count() >= MAX_SOURCES_A_MINUTE:
            address, reason = "", "Failed authentications from further sources."
        tally, created = tallies.get_or_create(minute=minute, address=address, reason=reason)
        if not created:
            tallies.filter(pk=tally.pk).update(count=F("count") + 1)
    except DatabaseError as error:
        log.error("A failed attempt from %s was not counted: %s", address, error)
        in_memory.count_lost()
        return False
    return created


def record_past_minutes() -> None:
    for tally in FailedAttempts.objects.filter(minute__lt=timezone.now() - timedelta(seconds=65)):
        with transaction.atomic():
            if FailedAttempts.objects.filter(pk=tally.pk).delete()[0]:
                store(
                    Record(
                        kind=Kind.AUTHENTICATION.value,
                        time=tally.minute,
                        action="authenticate",
                        caller_ip=tally.address,
                        arguments=f'{{"attempts": {tally.count}}}',
                        outcome=Outcome.DENIED.value,
                        error=tally.reason,
                    )
                )
