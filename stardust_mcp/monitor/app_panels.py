"""An app's alarms and traffic, on its admin page."""

from datetime import UTC, datetime, timedelta
from typing import Any

from django.db.models import F, Max, Sum
from django.http import HttpRequest
from django.utils import timezone

from stardust_mcp.admin_ui import ui
from stardust_mcp.catalog.models import App
from stardust_mcp.catalog.panels import Panel
from stardust_mcp.core.addresses import public_url
from stardust_mcp.monitor.admin.traces import milliseconds, traces_link
from stardust_mcp.monitor.models import Alarm, Figure
from stardust_mcp.monitor.models.traces import MAX_NAME

_RANGES = [("Hour", "minute", 60, "%H:%M"), ("Day", "hour", 24, "%H:%M"), ("Month", "day", 30, "%b %d")]


def _alarms(_request: HttpRequest, app: App) -> dict[str, Any]:
    latest = Alarm.objects.filter(app=app).order_by("status", "-start_time")[:8]
    rows = [(ui.link(each), ui.badge(each.state), each.times, ui.ago(each.start_time)) for each in latest]
    return {"table": ui.table(["Alarm", "Status", "Times seen", "Started"], rows, "No alarms.")}


def _traffic(request: HttpRequest, app: App) -> dict[str, Any]:
    ranges = [{"title": title, **_series(app, kind, count, label)} for title, kind, count, label in _RANGES]
    return {
        "ranges": ranges if any(any(each["calls"]) for each in ranges) else [],
        "slowest": _slowest_operations(app),
        "exporter": f"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT={public_url(request)}/v1/traces\n"
        "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/protobuf\n"
        "OTEL_EXPORTER_OTLP_TRACES_HEADERS=Authorization=Bearer%20<a secret of this app>",
    }


def _series(app: App, kind: str, count: int, label: str) -> dict[str, Any]:
    """A period without calls has no latency, and shows as a gap."""
    step = Figure.SECONDS[kind]
    latest = datetime.fromtimestamp(timezone.now().timestamp() // step * step, UTC)
    starts = [latest - timedelta(seconds=step * back) for back in reversed(range(count))]
    found = Figure.objects.filter(app=app, name=Figure.CALLS, kind=kind, start_time__gte=starts[0])
    figures = list(map({figure.start_time: figure for figure in found}.get, starts))
    return {
        "labels": [(start if kind == "day" else timezone.localtime(start)).strftime(label) for start in starts],
        "calls": [each.total if each else 0 for each in figures],
        "errors": [each.errors if each else 0 for each in figures],
        "average": [each and round(each.avg_cost, 3) for each in figures],
        "slowest": [each and round(each.max_cost, 3) for each in figures],
    }


def _slowest_operations(app: App) -> str:
    recent = Figure.objects.filter(app=app, kind="hour", start_time__gte=timezone.now() - timedelta(days=1))
    operations = (
        recent.exclude(name=Figure.CALLS)
        .values("name")
        .annotate(spans=Sum("total"), failed=Sum("errors"), worst=Max("max_cost"), mean=Sum("total_cost") / F("spans"))
        .order_by("-mean")
        .values_list("name", "spans", "failed", "mean", "worst")
    )
    rows = [
        (
            ui.code(name, MAX_NAME),
            f"{spans:,}",
            ui.badge(f"{failed:,}", "danger") if failed else 0,
            milliseconds(mean),
            milliseconds(worst),
            traces_link(app__id__exact=app.pk, name=name),
        )
        for name, spans, failed, mean, worst in operations[:8]
    ]
    return ui.table(["Slowest in 24 hours", "Spans", "Errors", "Average", "Slowest", ""], rows) if rows else ""


PANELS = [
    Panel("Alarms", "monitor/alarms_panel.html", _alarms, permission="monitor.view_alarm"),
    Panel("Calls, errors and latency", "monitor/traffic_panel.html", _traffic, permission="monitor.view_figure"),
]
