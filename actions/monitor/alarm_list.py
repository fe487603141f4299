from typing import Any

from actions.monitor._period import period, period_params
from stardust_mcp.monitor.public import Alarm
from stardust_mcp.sdk import Action, App, Call, Level, Need, Node, Result, containing, equal_to, iso, schema


class MonitorAlarmList(Action):
    """Alarms of nodes and apps that were open at some time in the range, newest first. `times` counts how often the
    condition was seen; `duration` is in seconds. Every ended alarm has the status Recovered: `end_reason` says whether
    it did recover.
    """

    name = "monitor_alarm_list"
    module = "monitor"
    level = Level.READ
    input_schema = schema.paged(
        app_id=schema.ref("app"),
        node_id=schema.ref("node"),
        category=schema.choice("Only this kind", Alarm.Category),
        status=schema.choice("Only the open, or only the ended", Alarm.Status),
        keyword=schema.keyword("name or content"),
        **period_params("7d"),
    )
    needs = [Need(App, "app_id"), Need(Node, "node_id")]

    def run(self, call: Call) -> Result:
        params, (start, end) = call.params, period(call)
        alarms = call.visible(Alarm).filter(
            containing(params.get("keyword"), "name", "content"),
            equal_to(**{name: params.get(name) for name in ("app_id", "node_id", "category", "status")}),
            Alarm.open_between(start, end),
        )
        return call.page(alarms.order_by("-start_time", "-pk"), _describe)


def _describe(alarm: Alarm) -> dict[str, Any]:
    return {
        "id": alarm.pk,
        "app_id": alarm.app_id,
        "node_id": alarm.node_id,
        "name": alarm.name,
        "category": alarm.category,
        "status": alarm.status,
        "content": alarm.content,
        "times": alarm.times,
        "start_time": iso(alarm.start_time),
        "update_time": iso(alarm.update_time),
        "end_time": iso(alarm.end_time),
        "end_reason": alarm.end_reason or None,
        "end_detail": alarm.end_detail,
        "duration": round(alarm.duration.total_seconds()),
    }
