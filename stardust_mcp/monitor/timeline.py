"""Installs, restarts, config publishes and alarms, in one order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import F, Q, QuerySet, Value

from stardust_mcp.access.scope import Scope
from stardust_mcp.catalog.models import App
from stardust_mcp.configs.models import ConfigVersion
from stardust_mcp.core.queries import equal_to
from stardust_mcp.fleet.models import Node
from stardust_mcp.monitor.models import Alarm
from stardust_mcp.releases.models import DeploySet, History, Install, Job

Key = tuple[datetime, str, int]  # when, the source's name, the row's id


@dataclass(frozen=True)
class Change:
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


def keys(scope: Scope, start: datetime, end: datetime, app_id: int | None = None) -> QuerySet[Any]:
    """The keys of what happened, the newest first. One app's timeline includes the alarms of the nodes it runs on."""
    deployed = Q(deploy__in=DeploySet.restrict(scope), action__in=["install", "rollback"])
    controlled = Q(deploy__app__in=App.restrict(scope), action__in=Job.APP_KINDS)
    alarms = Alarm.restrict(scope)
    if app_id is not None:
        nodes = Install.objects.filter(deploy__app=app_id).values("node")
        alarms = alarms.filter(Q(app=app_id) | Q(app=None, node__in=nodes))
    sources: list[tuple[str, str, QuerySet[Any]]] = [
        ("history", "create_time", History.objects.filter(deployed | controlled, equal_to(deploy__app=app_id))),
        ("config", "create_time", ConfigVersion.restrict(scope).filter(equal_to(app=app_id))),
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


def load(wanted: Sequence[Key]) -> list[Change]:
    found = {
        name: rows.in_bulk([pk for _, source, pk in wanted if source == name]) for name, (rows, _) in _SOURCES.items()
    }
    return [_SOURCES[name][1](found[name][pk]) for _, name, pk in wanted if pk in found[name]]


def _of_history(entry: History) -> Change:
    what = f"{entry.action.capitalize()} of {entry.deploy} {entry.version}".strip()
    return Change(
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
    )


def _of_config(version: ConfigVersion) -> Change:
    restored = f", restoring version {version.restored_from}" if version.restored_from is not None else ""
    return Change(
        time=version.create_time,
        kind="config",
        summary=f"Config version {version.number} of {version.app} published{restored}",
        app=version.app,
        detail=version.summary,
        version=str(version.number),
        success=True,
        who=version.actor_name,
    )


def _of_alarm(alarm: Alarm) -> Change:
    return Change(alarm.start_time, "alarm", f"Alarm: {alarm.name}", alarm.app, alarm.node, alarm.content)


def _of_recovery(alarm: Alarm) -> Change:
    assert alarm.end_time
    summary = f"{alarm.state.capitalize()}: {alarm.name}"
    return Change(alarm.end_time, "recovery", summary, alarm.app, alarm.node, alarm.end_detail)


_SOURCES: dict[str, tuple[QuerySet[Any], Callable[[Any], Change]]] = {
    "history": (History.objects.select_related("deploy__app", "node"), _of_history),
    "config": (ConfigVersion.objects.select_related("app").defer("entries_json"), _of_config),
    "alarm": (Alarm.objects.select_related("app", "node"), _of_alarm),
    "recovery": (Alarm.objects.select_related("app", "node"), _of_recovery),
}
