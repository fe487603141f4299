"""Counting entries."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from django.db.models import Avg, Count, Max, Min, Q, QuerySet

from stardust_mcp.audit.models import Entry, Kind, Outcome
from stardust_mcp.core.times import iso

HOUR = timedelta(hours=1)
_DENIED = Count("pk", filter=Q(outcome=Outcome.DENIED))
_HELD = Count("pk", filter=Q(held=True))


@dataclass(frozen=True)
class Hour:
    start: datetime
    calls: int
    denied: int
    held: int  # of the denied

    @property
    def refused(self) -> int:
        return self.denied - self.held

    @property
    def end(self) -> datetime:
        return self.start + HOUR


def calls_by_hour(entries: QuerySet[Entry], hours: int) -> list[Hour]:
    """Up to the current hour. A query for each, since SQLite would truncate every row's time in Python."""
    current = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
    counts = {"calls": Count("pk"), "denied": _DENIED, "held_calls": _HELD}
    calls = entries.filter(kind=Kind.CALL)
    starts = (current - ago * HOUR for ago in reversed(range(hours)))
    counted = {start: calls.filter(time__gte=start, time__lt=start + HOUR).aggregate(**counts) for start in starts}
    return [Hour(start, each["calls"], each["denied"], each["held_calls"]) for start, each in counted.items()]


def statistics(entries: QuerySet[Entry]) -> dict[str, Any]:
    """Of the calls among the entries."""
    calls = entries.filter(kind=Kind.CALL).order_by()
    overall = calls.aggregate(
        total=Count("pk"),
        denied=_DENIED,
        held_calls=_HELD,
        first=Min("time"),
        last=Max("time"),
        mean=Avg("duration_ms"),
    )

    def count_by(field: str) -> dict[str, int]:
        return dict(calls.values_list(field).annotate(count=Count("pk")).order_by("-count", field))

    return {
        "total": overall["total"],
        "held": overall["held_calls"],
        "refused": overall["denied"] - overall["held_calls"],
        "first": iso(overall["first"]),
        "last": iso(overall["last"]),
        "mean_duration_ms": overall["mean"] and round(overall["mean"], 1),
        "by_outcome": dict.fromkeys(Outcome.values, 0) | count_by("outcome"),
        "by_token": count_by("actor_name"),
        "by_tool": count_by("tool"),
        "by_action": {action: count for action, count in count_by("action").items() if action},
    }
