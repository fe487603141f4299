"""Raising, repeating and ending alarms, and telling people of it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from django.db import transaction
from django.db.models import F, QuerySet, prefetch_related_objects
from django.utils import timezone

from stardust_mcp.audit.recorder import record_change
from stardust_mcp.core.actor import Actor
from stardust_mcp.core.addresses import public_url
from stardust_mcp.core.notifications import notify
from stardust_mcp.core.secret_values import current_masker
from stardust_mcp.core.text import head_and_tail, storable
from stardust_mcp.monitor.models import Alarm

MAX_CONTENT = 2000
MAX_LISTED = 10  # in one notification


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


@dataclass(frozen=True)
class Undetermined:
    """A condition that cannot be judged just now. An open alarm stays open."""

    key: str


def reconcile(category: Alarm.Category, findings: Iterable[Finding | Undetermined]) -> None:
    """Makes the open alarms of the category match what holds now. Writes nothing while nothing changes."""
    found = list(findings)
    report(category, [each for each in found if isinstance(each, Finding)])
    holding = {finding.key for finding in found}
    alarms = Alarm.open().filter(category=category)
    if ended := [pk for pk, key in alarms.values_list("pk", "key") if key not in holding]:
        recover(alarms.filter(pk__in=ended))


def report(category: Alarm.Category, findings: Sequence[Finding]) -> None:
    """Raises an alarm for each finding, or counts it as a repeat of the open one."""
    alarms = Alarm.open().filter(category=category)
    last_seen = dict(alarms.filter(key__in=[finding.key for finding in findings]).values_list("key", "update_time"))
    unseen = [each for each in findings if each.key not in last_seen or each.seen_at > last_seen[each.key]]
    if not unseen:
        return
    masker, raised = current_masker(), []
    with transaction.atomic():
        for finding in unseen:
            name = storable(masker.text(finding.name))[:200]
            content = storable(head_and_tail(masker.text(finding.content), MAX_CONTENT))
            repeated = alarms.filter(key=finding.key).update(
                name=name, content=content, times=F("times") + 1, update_time=finding.seen_at
            )
            if not repeated:
                alarm = Alarm(category=category, key=finding.key, name=name, content=content)
                alarm.app_id, alarm.node_id = finding.app_id, finding.node_id
                alarm.start_time = finding.since or finding.seen_at
                alarm.update_time = max(finding.seen_at, alarm.start_time)
                alarm.save()
                raised.append(alarm)
        _announce("Alarm", raised)


@transaction.atomic
def recover(alarms: QuerySet[Alarm]) -> list[Alarm]:
    ending = list(alarms.filter(status=Alarm.Status.ALARMING).select_for_update(of=["self"]).order_by("pk"))
    Alarm.objects.filter(pk__in=[alarm.pk for alarm in ending]).update(
        status=Alarm.Status.RECOVERED, end_time=timezone.now()
    )
    _announce("Recovered", ending)
    return ending


@transaction.atomic
def close(actor: Actor, alarms: QuerySet[Alarm]) -> int:
    """Ends alarms by hand. A condition that still holds raises a new one."""
    closed = recover(alarms)
    if closed:
        record_change(actor, "alarm_close", {"alarms": list(map(str, closed))}, closed)
    return len(closed)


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
        title, lines = f"{verb}: {first.name}", [first.content if verb == "Alarm" else f"It was: {first.content}"]
    return title, "\n".join([*lines, public_url() + first.get_absolute_url()])
