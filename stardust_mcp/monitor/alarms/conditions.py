"""The conditions that the worker watches for, each read from state that lower packages keep."""

from collections.abc import Callable, Iterator
from datetime import timedelta

from django.db.models import Sum
from django.template.defaultfilters import filesizeformat
from django.utils import timezone

from stardust_mcp.core.crypto import digest
from stardust_mcp.fleet.models import Health
from stardust_mcp.monitor.alarms import lifecycle
from stardust_mcp.monitor.alarms.lifecycle import Finding, Undetermined
from stardust_mcp.monitor.models import Alarm, Figure, Thresholds
from stardust_mcp.releases.models import Install

DISK_MARGIN = 2  # points below the threshold at which the alarm ends, so that a disk on the edge does not flap


def watch() -> None:
    thresholds = Thresholds.load()
    for category, condition in _CONDITIONS.items():
        lifecycle.reconcile(category, condition(thresholds))


def _open_keys(category: Alarm.Category) -> set[str]:
    return set(Alarm.open().filter(category=category).values_list("key", flat=True))


def _offline_nodes(thresholds: Thresholds) -> Iterator[Finding]:
    if thresholds.node_failures is None:
        return
    offline = Health.objects.filter(
        status=Health.Status.OFFLINE, failures__gte=thresholds.node_failures, node__enable=True
    )
    for node_id, name, error, probed_at in offline.values_list("node_id", "node__name", "error", "probed_at"):
        yield Finding(str(node_id), f"Node {name} is offline", error, probed_at or timezone.now(), node_id=node_id)


def _full_disks(thresholds: Thresholds) -> Iterator[Finding]:
    if thresholds.disk_percent is None:
        return
    alarming = _open_keys(Alarm.Category.DISK_FULL)
    probed = Health.objects.filter(node__enable=True).values_list(
        "node_id", "node__name", "last_active", "metrics__disks"
    )
    for node_id, name, last_active, disks in probed:
        for disk in disks or []:
            key, used = f"{node_id}:{digest(disk['mount'])}", disk["usagePercent"] or 0
            if last_active and used >= thresholds.disk_percent - (DISK_MARGIN if key in alarming else 0):
                free = filesizeformat(disk["availableBytes"]).replace("\xa0", " ")
                content = f"{disk['mount']} ({disk['fs']}) is {used:g}% full, with {free} free."
                yield Finding(
                    key, f"Disk {disk['mount']} on {name} is nearly full", content, last_active, node_id=node_id
                )


def _down_installs(thresholds: Thresholds) -> Iterator[Finding | Undetermined]:
    if not thresholds.install_down:
        return
    watched = Install.objects.filter(Install.ACTIVE, should_run=True).exclude(state=Install.State.HEALTHY)
    for install in watched.annotate(down=Install.DOWN).select_related("deploy", "node"):
        if not install.down:
            yield Undetermined(str(install.pk))
            continue
        yield Finding(
            key=str(install.pk),
            name=f"{install} is down",
            content=f"It is {install.state}. {install.detail}".strip(),
            seen_at=install.checked_at or timezone.now(),
            app_id=install.deploy.app_id,
            node_id=install.node_id,
            since=timezone.now(),
        )


def _failing_apps(thresholds: Thresholds) -> Iterator[Finding]:
    if thresholds.error_percent is None:
        return
    alarming, minutes = _open_keys(Alarm.Category.ERROR_RATE), thresholds.error_minutes
    this_minute = timezone.now().replace(second=0, microsecond=0)
    recent = Figure.objects.filter(
        name=Figure.CALLS,
        kind=Figure.Kind.MINUTE,
        start_time__gte=this_minute - timedelta(minutes=minutes),
        app__enable=True,
    )
    totals = recent.values("app_id", "app__name").annotate(calls=Sum("total"), failed=Sum("errors"))
    for app_id, name, calls, failed in totals.values_list("app_id", "app__name", "calls", "failed"):
        # A failing app often loses its callers. That is no recovery.
        enough = calls >= thresholds.error_min_calls or str(app_id) in alarming
        if enough and 100 * failed >= thresholds.error_percent * calls:
            content = f"{failed} of {calls} calls ({failed / calls:.1%}) failed in the last {minutes} min."
            yield Finding(
                str(app_id), f"App {name} has many errors", content, this_minute, app_id=app_id, since=timezone.now()
            )


_CONDITIONS: dict[Alarm.Category, Callable[[Thresholds], Iterator[Finding | Undetermined]]] = {
    Alarm.Category.NODE_OFFLINE: _offline_nodes,
    Alarm.Category.DISK_FULL: _full_disks,
    Alarm.Category.INSTALL_DOWN: _down_installs,
    Alarm.Category.ERROR_RATE: _failing_apps,
}
