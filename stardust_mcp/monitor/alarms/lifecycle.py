"""Raising, repeating and ending alarms, and telling people of it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import F, QuerySet, prefetch_related_objects
from django.utils import timezone

from stardust_mcp.audit.recorder import record_change
from stardust_mcp.core.actor import Actor
from stardust_mcp.core.addresses import public_url
from stardust_mcp.core.notifications import notify
from stardust_mcp.core.queries import lock_until_commit
from stardust_mcp.core.secret_values import current_masker
from stardust_mcp.core.text import head_and_tail, storable
from stardust_mcp.monitor.models import Alarm

MAX_CONTENT = 2000
MAX_LISTED = 10  # in one notification

_RAISING_LOCK = 0x5D_41_4C_4D


@dataclass(frozen=True)
class Finding:
    """A condition that holds."""

    key: str
    name: str
    content: str
    seen_at: datetime  # when the evidence was gathered; the same evidence is not counted twice
    app_id: int | None = None
    node_id: int | None = None
    since: datetime | None = None
    threshold: int | None = None


@dataclass(frozen=True)
class Undetermined:
    """A condition that cannot be judged just now. An open alarm stays open."""

    key: str


@dataclass(frozen=True)
class Ending:
    """Why an alarm ends. RECOVERED is for a condition that was seen to be over."""

    key: str
    reason: Alarm.EndReason
    detail: str


Verdict = Finding | Undetermined | Ending


def reconcile(category: Alarm.Category, verdicts: Sequence[Verdict]) -> None:
    """Writes nothing while nothing changes."""
    report(category, [each for each in verdicts if isinstance(each, Finding)])
    if endings := {each.key: each for each in verdicts if isinstance(each, Ending)}:
        _end(Alarm.objects.filter(category=category, key__in=endings), lambda alarm: endings[alarm.key])


def report(category: Alarm.Category, findings: Sequence[Finding]) -> None:
    """Raises an alarm for each finding, or brings the open one up to date."""
    if not findings:
        return
    alarms, masker = Alarm.open().filter(category=category), current_masker()
    known = {alarm.key: alarm for alarm in alarms.filter(key__in=[finding.key for finding in findings])}
    changes = []
    for finding in findings:
        facts: dict[str, Any] = {
            "name": storable(masker.text(finding.name))[:200],
            "content": storable(head_and_tail(masker.text(finding.content), MAX_CONTENT)),
            "threshold": finding.threshold,
        }
        alarm = known.get(finding.key)
        if alarm is None or finding.seen_at > alarm.update_time:
            changes.append((finding, facts, {"times": F("times") + 1, "update_time": finding.seen_at}))
        elif any(getattr(alarm, field) != value for field, value in facts.items()):
            changes.append((finding, facts, {}))
    if not changes:
        return
    raised = []
    with transaction.atomic():
        lock_until_commit(_RAISING_LOCK)  # ids then appear in their order, so one who waits after an id misses none
        for finding, facts, repeat in changes:
            repeated = alarms.filter(key=finding.key).update(**facts, **repeat)
            if not repeated:
                alarm = Alarm(category=category, key=finding.key, **facts)
                alarm.app_id, alarm.node_id = finding.app_id, finding.node_id
                alarm.start_time = finding.since or finding.seen_at
                alarm.update_time = max(finding.seen_at, alarm.start_time)
                alarm.save()
                raised.append(alarm)
        _announce("Alarm", raised)


def end(alarms: QuerySet[Alarm], reason: Alarm.EndReason, detail: str) -> list[Alarm]:
    return _end(alarms, lambda alarm: Ending(alarm.key, reason, detail))


@transaction.atomic
def close(actor: Actor, alarms: QuerySet[Alarm]) -> int:
    """Ends alarms by hand. A condition that still holds raises a new one."""
    closed = end(alarms, Alarm.EndReason.CLOSED, f"{actor.name} closed it. If it still holds, a new alarm follows.")
    if closed:
        record_change(actor, "alarm_close", {"alarms": list(map(str, closed))}, closed)
    return len(closed)


@transaction.atomic
def _end(alarms: QuerySet[Alarm], ending_of: Callable[[Alarm], Ending]) -> list[Alarm]:
    ended = list(alarms.filter(status=Alarm.Status.ALARMING).select_for_update(of=["self"]).order_by("pk"))
    by_state, now = defaultdict(list), timezone.now()
    for alarm in ended:
        ending = ending_of(alarm)
        alarm.status, alarm.end_time = Alarm.Status.RECOVERED, now
        alarm.end_reason, alarm.end_detail = ending.reason, ending.detail
        alarm.save(update_fields=["status", "end_time", "end_reason", "end_detail"])
        by_state[alarm.state].append(alarm)
    for state, alike in by_state.items():
        _announce(state.capitalize(), alike)
    return ended


def _announce(verb: str, alarms: list[Alarm]) -> None:
    """One message for all that changed together: a lost network is one event, not one for each node behind it."""
    by_project: dict[int, list[Alarm]] = defaultdict(list)
    prefetch_related_objects(alarms, "app", "node")
    for alarm in alarms:
        by_project[min(alarm.project_ids)].append(alarm)
    if alarms:
        notify(*_message(verb, alarms))
    for project_id, own in by_project.items():
        notify(*_message(verb, own), [project_id], to_platform=False)


def _message(verb: str, alarms: list[Alarm]) -> tuple[str, str]:
    first, others = alarms[0], len(alarms) - 1
    if others:
        unlisted = len(alarms) - MAX_LISTED
        lines = [alarm.name for alarm in alarms[:MAX_LISTED]] + ([f"and {unlisted} more"] if unlisted > 0 else [])
        title = f"{verb}: {first.name[:150]}, and {others} more"
    else:
        title = f"{verb}: {first.name}"
        lines = [first.end_detail, f"It was: {first.content}"] if first.end_time else [first.content]
    return title, "\n".join([*lines, public_url() + first.get_absolute_url()])
