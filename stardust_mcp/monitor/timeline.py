"""Recorded changes, installs, restarts, config publishes and alarms, in one order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import F, Q, QuerySet, Value

from stardust_mcp.access.scope import Scope
from stardust_mcp.catalog.models import App
from stardust_mcp.changes.models import Change, NodeChange
from stardust_mcp.changes.reading import VisibleChange, as_seen_by
from stardust_mcp.configs.models import ConfigVersion
from stardust_mcp.core.queries import equal_to
from stardust_mcp.fleet.models import Node
from stardust_mcp.monitor.models import Alarm
from stardust_mcp.releases.models import DeploySet, History, Install, Job

Key = tuple[datetime, str, int]  # when, the source's name, the row's id


@dataclass(frozen=True)
class Event:
    time: datetime
    kind: str
    summary: str
    app: App | None = None
    node: Node | None = None
    detail: str = ""
    version: str | None = None
    success: bool | None = None
    who: str | None = None
    job_id: int | None = None
    change: Change | None = None


def keys(
    scope: Scope, start: datetime, end: datetime, app_id: int | None = None, node_id: int | None = None
) -> QuerySet[Any]:
    """The keys of what happened, the newest first. One app's timeline includes what befell the nodes it runs on."""
    deployed = Q(deploy__in=DeploySet.restrict(scope), action__in=["install", "rollback"])
    controlled = Q(deploy__app__in=App.restrict(scope), action__in=Job.APP_KINDS)
    history = History.objects.filter(deployed | controlled, equal_to(deploy__app=app_id, node=node_id))
    configs = ConfigVersion.restrict(scope).filter(equal_to(app=app_id))
    alarms = Alarm.restrict(scope).filter(equal_to(node=node_id))
    # Those that the history or a config version stands for are not listed again.
    changes = Change.restrict(scope).exclude(kind__in=[*Change.RELEASE_KINDS, *Job.APP_KINDS])
    changes = changes.filter(config_versions=None)
    if node_id is not None:
        configs, changes = configs.filter(pk=0), changes.filter(nodes=node_id)
    if app_id is not None:
        nodes = Install.objects.filter(deploy__app=app_id).values("node")
        alarms = alarms.filter(Q(app=app_id) | Q(app=None, node__in=nodes))
        on_its_nodes = NodeChange.objects.filter(node__in=Node.restrict(scope).filter(pk__in=nodes)).values("change")
        changes = changes.filter(Q(app=app_id) | Q(app=None, pk__in=on_its_nodes))
    sources: list[tuple[str, str, QuerySet[Any]]] = [
        ("history", "create_time", history),
        ("config", "create_time", configs),
        ("change", "create_time", changes),
        ("alarm", "start_time", alarms),
        ("recovery", "end_time", alarms),
    ]
    first, *others = (
        rows.annotate(moment=F(field), source=Value(name), row=F("pk"))
        .filter(moment__range=(start, end))
        .values_list("moment", "source", "row")
        for name, field, rows in sources
    )
    merged: QuerySet[Any] = first.union(*others, all=True)
    return merged.order_by("-moment", "-source", "-row")


def load(wanted: Sequence[Key], scope: Scope | None = None) -> list[Event]:
    """Recorded changes show as much as the scope may see, and are left out without one."""

    def ids(source: str) -> list[int]:
        return [pk for _, name, pk in wanted if name == source]

    events = {
        (name, row.pk): describe(row)
        for name, (rows, describe) in _SOURCES.items()
        if ids(name)
        for row in rows.filter(pk__in=ids(name))
    }
    if scope and ids("change"):
        seen = as_seen_by(scope, Change.objects.filter(pk__in=ids("change")))
        events |= {("change", each.change.pk): _of_change(each) for each in seen}
    return [events[name, pk] for _, name, pk in wanted if (name, pk) in events]


def _of_change(seen: VisibleChange) -> Event:
    change = seen.change
    return Event(
        time=change.create_time,
        kind=change.kind,
        summary=seen.headline,
        app=change.app,
        node=seen.nodes[0] if len(seen.nodes) == 1 else None,
        detail=(change.kind == Change.COMMAND and seen.diff) or change.reason,
        success=None if change.status == Change.Status.RUNNING else change.status == Change.Status.SUCCEEDED,
        who=change.actor_name,
        job_id=seen.job_id,
        change=change,
    )


def _of_history(entry: History) -> Event:
    what = f"{entry.action.capitalize()} of {entry.deploy} {entry.version}".strip()
    return Event(
        time=entry.create_time,
        kind=entry.action,
        summary=what + (f" on {entry.node}" if entry.node else "") + ("" if entry.success else " failed"),
        app=entry.deploy.app,
        node=entry.node,
        detail=entry.remark,
        version=entry.version or None,
        success=entry.success,
        who=entry.actor_name,
        job_id=entry.job_id,
        change=entry.job.change if entry.job else None,
    )


def _of_config(version: ConfigVersion) -> Event:
    restored = f", restoring version {version.restored_from}" if version.restored_from is not None else ""
    return Event(
        time=version.create_time,
        kind="config",
        summary=f"Config version {version.number} of {version.app} published{restored}",
        app=version.app,
        detail=version.summary,
        version=str(version.number),
        success=True,
        who=version.actor_name,
        change=version.change,
    )


def _of_alarm(alarm: Alarm) -> Event:
    return Event(alarm.start_time, "alarm", f"Alarm: {alarm.name}", alarm.app, alarm.node, alarm.content)


def _of_recovery(alarm: Alarm) -> Event:
    assert alarm.end_time
    summary = f"{alarm.state.capitalize()}: {alarm.name}"
    return Event(alarm.end_time, "recovery", summary, alarm.app, alarm.node, alarm.end_detail)


_SOURCES: dict[str, tuple[QuerySet[Any], Callable[[Any], Event]]] = {
    "history": (
        History.objects.select_related("deploy__app", "node", "job__change").prefetch_related(
            "job__change__reverted_by"
        ),
        _of_history,
    ),
    "config": (
        ConfigVersion.objects.select_related("app", "change")
        .prefetch_related("change__reverted_by")
        .defer("entries_json"),
        _of_config,
    ),
    "alarm": (Alarm.objects.select_related("app", "node"), _of_alarm),
    "recovery": (Alarm.objects.select_related("app", "node"), _of_recovery),
}
