"""The conditions that the worker watches for, each read from state that lower packages keep."""

from collections.abc import Callable, Iterator
from datetime import timedelta

from django.db.models import Q, Sum
from django.template.defaultfilters import filesizeformat
from django.utils import timezone

from stardust_mcp.core.crypto import digest
from stardust_mcp.core.times import readable
from stardust_mcp.fleet.models import Health
from stardust_mcp.monitor.alarms import lifecycle
from stardust_mcp.monitor.alarms.lifecycle import Ending, Finding, Undetermined, Verdict
from stardust_mcp.monitor.models import Alarm, Figure, Thresholds
from stardust_mcp.releases.models import Install

DISK_MARGIN = 2  # points below the threshold at which the alarm ends, so that a disk on the edge does not flap

Open = dict[str, Alarm]  # a category's open alarms, by key
Reason = Alarm.EndReason


def watch() -> None:
    thresholds = Thresholds.load()
    for category, (setting, condition) in _CONDITIONS.items():
        alarms = {alarm.key: alarm for alarm in Alarm.open().filter(category=category).select_related("app", "node")}
        if threshold := getattr(thresholds, setting):
            verdicts = list(condition(threshold, alarms, thresholds))
            judged = {verdict.key for verdict in verdicts}
            verdicts += [_without_evidence(alarm) for key, alarm in alarms.items() if key not in judged]
        else:
            verdicts = [Ending(key, Reason.UNWATCHED, "This kind of alarm was switched off.") for key in alarms]
        lifecycle.reconcile(category, verdicts)


def _without_evidence(alarm: Alarm) -> Ending:
    """Nothing shows that the condition holds, and nothing that it is over."""
    for kind, subject in (("node", alarm.node), ("app", alarm.app)):
        if subject and not subject.enable:
            return Ending(alarm.key, Reason.UNWATCHED, f"The {kind} is disabled.")
    match alarm.category:
        case Alarm.Category.ERROR_RATE:
            return Ending(alarm.key, Reason.NO_DATA, "The app has reported no calls lately. It may be down.")
        case Alarm.Category.DISK_FULL:
            return Ending(alarm.key, Reason.NO_DATA, "The node no longer reports this file system.")
    return Ending(alarm.key, Reason.UNWATCHED, "What it watched was disabled or removed.")


def _below_threshold(alarm: Alarm, figure: float, detail: str) -> Ending:
    if alarm.threshold is not None and figure >= alarm.threshold:
        return Ending(alarm.key, Reason.UNWATCHED, f"The threshold was raised. {detail}")
    return Ending(alarm.key, Reason.RECOVERED, detail)


def _offline_nodes(threshold: int, alarms: Open, _: Thresholds) -> Iterator[Verdict]:
    watched = Q(status=Health.Status.OFFLINE) | Q(node__in=[alarm.node_id for alarm in alarms.values()])
    probed = Health.objects.filter(watched, node__enable=True).values_list(
        "node_id", "node__name", "status", "failures", "error", "probed_at"
    )
    for node_id, name, status, failures, error, probed_at in probed:
        key = str(node_id)
        if status == Health.Status.OFFLINE and failures >= threshold:
            seen_at = probed_at or timezone.now()
            yield Finding(key, f"Node {name} is offline", error, seen_at, node_id=node_id, threshold=threshold)
        elif alarm := alarms.get(key):
            if status == Health.Status.ONLINE:
                yield Ending(key, Reason.RECOVERED, "The node answers again.")
            elif failures >= (alarm.threshold or threshold):
                yield _below_threshold(alarm, failures, "The node is still offline.")
            else:
                yield Undetermined(key)


def _full_disks(threshold: int, alarms: Open, _: Thresholds) -> Iterator[Verdict]:
    probed = Health.objects.filter(node__enable=True).exclude(last_active=None)
    for node_id, name, last_active, disks in probed.values_list(
        "node_id", "node__name", "last_active", "metrics__disks"
    ):
        for disk in disks or []:
            key, used = f"{node_id}:{digest(disk['mount'])}", disk["usagePercent"]
            if used is None or not last_active or (used < threshold and key not in alarms):
                continue
            free = filesizeformat(disk["availableBytes"]).replace("\xa0", " ")
            if used >= threshold - DISK_MARGIN:
                title = f"Disk {disk['mount']} on {name} is nearly full"
                content = f"{disk['mount']} ({disk['fs']}) is {used:g}% full, with {free} free."
                yield Finding(key, title, content, last_active, node_id=node_id, threshold=threshold)
            else:
                yield _below_threshold(alarms[key], used + DISK_MARGIN, f"It is {used:g}% full, with {free} free.")


def _down_installs(_on: int, alarms: Open, _: Thresholds) -> Iterator[Verdict]:
    failing = Install.DOWN | Install.CRASHING  # between its crashes it may be healthy, and serve
    watched = Install.objects.filter(Install.ACTIVE, failing | Q(pk__in=[int(key) for key in alarms]))
    for install in watched.annotate(down=failing).select_related("deploy", "node"):
        key = str(install.pk)
        if install.down:
            yield Finding(
                key=key,
                name=f"{install} {'keeps crashing' if install.crashes >= Install.CRASH_LOOP else 'is down'}",
                content=f"It is {install.state}. {install.detail}".strip(),
                seen_at=install.checked_at or timezone.now(),
                app_id=install.deploy.app_id,
                node_id=install.node_id,
                since=timezone.now(),
            )
        elif not install.should_run:
            yield Ending(key, Reason.STOPPED, "It is no longer meant to run.")
        elif install.state == Install.State.HEALTHY:
            yield Ending(key, Reason.RECOVERED, "It is healthy again.")
        else:
            yield Undetermined(key)


def _failing_apps(threshold: int, alarms: Open, thresholds: Thresholds) -> Iterator[Verdict]:
    now = timezone.now()
    this_minute = now.replace(second=0, microsecond=0)
    start = this_minute - timedelta(minutes=thresholds.error_minutes)
    recent = Figure.objects.filter(name=Figure.CALLS, kind=Figure.Kind.MINUTE, start_time__gte=start, app__enable=True)
    totals = recent.values("app_id", "app__name").annotate(calls=Sum("total"), failed=Sum("errors"))
    for app_id, name, calls, failed in totals.values_list("app_id", "app__name", "calls", "failed"):
        key, percent = str(app_id), 100 * failed / calls
        content = f"{failed} of {calls} calls ({percent:.1f}%) failed since {readable(start)}."
        # A failing app often loses its callers. That is no recovery.
        if percent >= threshold and (calls >= thresholds.error_min_calls or key in alarms):
            title = f"App {name} has many errors"
            yield Finding(key, title, content, this_minute, app_id=app_id, since=now, threshold=threshold)
        elif key in alarms:
            yield _below_threshold(alarms[key], percent, content)


# Each with the field of Thresholds that switches it on.
_CONDITIONS: dict[Alarm.Category, tuple[str, Callable[[int, Open, Thresholds], Iterator[Verdict]]]] = {
    Alarm.Category.NODE_OFFLINE: ("node_failures", _offline_nodes),
    Alarm.Category.DISK_FULL: ("disk_percent", _full_disks),
    Alarm.Category.INSTALL_DOWN: ("install_down", _down_installs),
    Alarm.Category.ERROR_RATE: ("error_percent", _failing_apps),
}
