"""The admin's home page. Each part is there only for a user who may see its rows."""

from typing import Any

from django.db.models import Count, Q
from django.http import HttpRequest

from stardust_mcp.access import approvals, tokens
from stardust_mcp.access.models import Switches, Token
from stardust_mcp.audit.stats import calls_by_hour
from stardust_mcp.fleet.models import Health, Node
from stardust_mcp.monitor.models import Alarm
from stardust_mcp.worker import scheduler

MAX_LISTED = 8


def fill(request: HttpRequest, context: dict[str, Any]) -> dict[str, Any]:
    def may_see(app: str, model: str) -> bool:
        return any(request.user.has_perm(f"{app}.{verb}_{model}") for verb in ("view", "change"))

    context |= {"title": "Home", "mcp_is_on": Switches.load().enable_mcp, "worker_is_on": scheduler.is_working()}
    if may_see("audit", "entry"):
        hours = calls_by_hour(24)
        context["traffic"] = {
            "hours": hours,
            "calls": sum(hour.calls for hour in hours),
            "denied": sum(hour.denied for hour in hours),
            "peak": max(hour.calls for hour in hours),
        }
    if may_see("access", "approval"):
        pending = approvals.pending().defer("request_json").order_by("pk")
        context["approvals"] = {"count": pending.count(), "first": pending[:MAX_LISTED]}
    if may_see("monitor", "alarm"):
        alarms = Alarm.open().select_related("app", "node").order_by("-start_time")
        context["alarms"] = {"count": alarms.count(), "first": alarms[:MAX_LISTED]}
    if may_see("access", "token"):
        context["tokens"] = Token.objects.aggregate(
            all=Count("pk"), active=Count("pk", filter=tokens.in_state("active"))
        )
    if may_see("fleet", "node"):
        online = Q(health__status=Health.Status.ONLINE, health__last_active__gte=Health.fresh_since())
        context["nodes"] = Node.objects.filter(enable=True).aggregate(
            all=Count("pk"), online=Count("pk", filter=online)
        )
    return context
