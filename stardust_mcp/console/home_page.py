"""The admin's home page. Each part counts only the rows that the user may see."""

from typing import Any

from django.contrib import admin
from django.db.models import Count, Model
from django.http import HttpRequest

from stardust_mcp.access import approvals, tokens, windows
from stardust_mcp.access.models import Approval, Switches, Token
from stardust_mcp.admin_ui.html import visible_rows
from stardust_mcp.admin_ui.rights import principal_of
from stardust_mcp.audit.models import Entry
from stardust_mcp.audit.stats import calls_by_hour
from stardust_mcp.console.held_calls import headline
from stardust_mcp.fleet.models import Health, Node
from stardust_mcp.monitor.models import Alarm
from stardust_mcp.worker import scheduler

MAX_LISTED = 8


def fill(request: HttpRequest, context: dict[str, Any]) -> dict[str, Any]:
    def may_see(model: type[Model]) -> bool:
        return admin.site.get_model_admin(model).has_view_permission(request)

    context |= {"title": "Home", "mcp_is_on": Switches.load().enable_mcp, "worker_is_on": scheduler.is_working()}
    if may_see(Entry):
        hours = calls_by_hour(visible_rows(request, Entry), 24)
        context["traffic"] = {
            "hours": hours,
            "calls": sum(hour.calls for hour in hours),
            "denied": sum(hour.denied for hour in hours),
            "held": sum(hour.held for hour in hours),
            "refused": sum(hour.refused for hour in hours),
            "peak": max(hour.calls for hour in hours),
        }
    if may_see(Approval):
        context |= _approvals(request)
    if may_see(Alarm):
        alarms = (Alarm.open() & visible_rows(request, Alarm)).select_related("app", "node").order_by("-start_time")
        context["alarms"] = {"count": alarms.count(), "first": alarms[:MAX_LISTED]}
    if may_see(Token):
        context["tokens"] = {"active": tokens.in_state(visible_rows(request, Token), "active").count()}
    if may_see(Node):
        online = Health.node_is_online()
        context["nodes"] = (
            visible_rows(request, Node)
            .filter(enable=True)
            .aggregate(all=Count("pk"), online=Count("pk", filter=online))
        )
    return context


def _approvals(request: HttpRequest) -> dict[str, Any]:
    seen = visible_rows(request, Approval).defer("request_json", "preview_json").order_by("pk")
    pending, open_windows = seen & approvals.pending(), list(seen & windows.open_now())
    decidable = windows.open_now().filter(Approval.decidable_by(principal_of(request).scope))
    may_end = set(decidable.values_list("pk", flat=True)) if open_windows else set()
    return {
        "approvals": {"count": pending.count(), "first": [(row, headline(row)) for row in pending[:MAX_LISTED]]},
        "windows": [(window, window.pk in may_end) for window in open_windows],
    }
