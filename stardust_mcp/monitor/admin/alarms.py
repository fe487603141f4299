from django.contrib import admin
from django.http import HttpRequest
from django.utils.timesince import timesince

from stardust_mcp.access.scope import Level
from stardust_mcp.admin_ui import ui
from stardust_mcp.core.actor import Actor
from stardust_mcp.core.text import visible
from stardust_mcp.monitor.alarms import lifecycle
from stardust_mcp.monitor.models import Alarm, Thresholds


@admin.register(Alarm)
class AlarmAdmin(ui.ReadOnlyAdmin):
    icon, position = "notifications_active", 10
    member_levels = {"view": Level.READ, "change": Level.OPERATE}
    list_display = ("title", "state", "category", "on_app", "on_node", "times", "started", "lasted")
    list_filter = ("status", "category", "app")
    list_select_related = ("app", "node")
    search_fields = ("name", "content")
    ordering = ("status", "-start_time")
    fields = (
        "title",
        "state",
        "details",
        "category",
        "on_app",
        "on_node",
        "times",
        "start_time",
        "update_time",
        "end_time",
        "end_detail",
    )

    @admin.display(description="alarm", ordering="name")
    def title(self, alarm: Alarm) -> str:
        return visible(alarm.name)

    @admin.display(description="status", ordering="status")
    def state(self, alarm: Alarm) -> str:
        return ui.badge(alarm.state)

    def details(self, alarm: Alarm) -> str:
        return ui.pre(alarm.content)

    @admin.display(description="app", ordering="app__name")
    def on_app(self, alarm: Alarm) -> str:
        return ui.link(alarm.app)

    @admin.display(description="node", ordering="node__name")
    def on_node(self, alarm: Alarm) -> str:
        return ui.link(alarm.node)

    @admin.display(ordering="start_time")
    def started(self, alarm: Alarm) -> str:
        return ui.ago(alarm.start_time)

    def lasted(self, alarm: Alarm) -> str:
        seconds = round(alarm.duration.total_seconds())
        return f"{seconds} s" if seconds < 60 else timesince(alarm.start_time, alarm.end_time)

    @ui.button("Close", when=lambda alarm: alarm.status == Alarm.Status.ALARMING)
    def close(self, request: HttpRequest, alarm: Alarm) -> str:
        lifecycle.close(Actor.of_request(request), Alarm.objects.filter(pk=alarm.pk))
        return "The alarm has ended. If its condition still holds, a new one is raised."


@admin.register(Thresholds)
class ThresholdsAdmin(ui.SingleRowAdmin):
    icon, position = "tune", 40
