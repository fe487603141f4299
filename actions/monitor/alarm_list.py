from typing import Any

from actions.monitor._period import period, period_params
from stardust_mcp.monitor.public import Alarm, alarm_exists
from stardust_mcp.sdk import (
    Action,
    App,
    Call,
    Level,
    Need,
    Node,
    Result,
    Wait,
    containing,
    equal_to,
    filtered_out,
    iso,
    schema,
)


class MonitorAlarmList(Action):
    """List the alarms of nodes and apps, or wait for the next one. It gives those that were open at some time in the
    range, newest first. To watch, pass the highest id seen as `after_id`, with a `timeout`: newer ones then come
    oldest first, and `last_id` is the next after_id. `times` counts how often the condition was seen; `duration` is
    in seconds. Every ended alarm has the status Recovered: `end_reason` says whether it did recover.
    """

    name = "monitor_alarm_list"
    module = "monitor"
    level = Level.READ
    returns_wait = True
    input_schema = schema.paged(
        app_id=schema.ref("app"),
        node_id=schema.ref("node"),
        category=schema.choice("Only this kind", Alarm.Category),
        status=schema.choice("Only the open, or only the ended", Alarm.Status),
        keyword=schema.keyword("name or content"),
        **period_params("7d"),
        after_id=schema.integer("Only alarms raised after the one with this id; 0 for all", minimum=0),
        timeout=schema.timeout(0, "Seconds to wait while no alarm matches"),
    )
    needs = [Need(App, "app_id"), Need(Node, "node_id")]

    def run(self, call: Call) -> Wait:
        return Wait(alarm_exists(lambda: _matching(call)), lambda: _page(call))


def _page(call: Call) -> Result:
    after_id = call.params.get("after_id")
    # Oldest first, so that a watcher who moves on from last_id misses none of several pages.
    order = ("-start_time", "-pk") if after_id is None else ("pk",)
    page = call.page(_matching(call).order_by(*order), _describe, why_empty=lambda: _why_empty(call))
    if after_id is None:
        return page
    return page | {"last_id": page["records"][-1]["id"] if page["records"] else after_id}


def _matching(call: Call) -> Any:
    """The range is worked out anew each time, since "now" moves on during a wait."""
    params = call.params
    return call.visible(Alarm).filter(
        containing(params.get("keyword"), "name", "content"),
        equal_to(**{name: params.get(name) for name in ("app_id", "node_id", "category", "status")}),
        Alarm.open_between(*period(call)),
        pk__gt=params.get("after_id", 0),
    )


def _why_empty(call: Call) -> str:
    if not (call.visible(Node).exists() or call.visible(App).exists()):
        return "No node or app is in your scope, and so no alarm is."
    if "after_id" in call.params or call.params["timeout"]:
        return "No new alarm that matches was raised. Call again, with a timeout, to wait for one."
    alarms = call.visible(Alarm)
    if in_range := filtered_out(alarms.filter(Alarm.open_between(*period(call)))):
        return in_range
    latest = alarms.order_by("start_time").last()
    hint = f" The latest began at {iso(latest.start_time)}." if latest else ""
    return f"No alarm in your scope was open in this range.{hint}"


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
