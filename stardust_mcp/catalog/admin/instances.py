from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from stardust_mcp.access.scope import MANAGE
from stardust_mcp.admin_ui import ui
from stardust_mcp.catalog.models import Instance, InstanceCommand
from stardust_mcp.catalog.models.instances import RuntimeRecord
from stardust_mcp.core.secret_values import current_masker, last_masker


@admin.display(description="last seen", ordering="update_time")
def seen(row: RuntimeRecord) -> str:
    return ui.ago(row.update_time)


@admin.display(description="reported by")
def source(row: RuntimeRecord) -> str:
    return "the app" if row.install is None else "the platform"


@admin.register(Instance)
class InstanceAdmin(ui.ReadOnlyAdmin):
    icon, position = "memory", 20
    member_levels = ui.READ_BY_MEMBERS
    list_display = ("client", "app", "state", "version", "ip", "node", source, "polls", seen)
    list_filter = ("app",)
    list_select_related = ("app", "node")
    search_fields = ("client", "ip", "app__name")
    ordering = ("app__name", "client")
    readonly_fields = fields = ("app", "client", "state", "version", "ip", "node", "process_id", "polls", "create_time")

    def state(self, instance: Instance) -> str:
        return ui.badge("expired" if instance.expired else "online")

    @admin.display(description="polls for commands", boolean=True)
    def polls(self, instance: Instance) -> bool:
        return instance.polls


@admin.register(InstanceCommand)
class InstanceCommandAdmin(ui.ReadOnlyAdmin):
    icon, position = "terminal", 50
    member_levels = {"view": MANAGE}
    list_display = ("id", "app", "client", "sent", "state", "actor_name", "create_time")
    list_filter = ("status", "app")
    list_select_related = ("app",)
    fields = ("app", "client", "actor_name", "whole", "state", "message", "output", "create_time", "finished_time")

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> Any:
        current_masker()  # once for all rows
        return super().changelist_view(request, extra_context)

    @admin.display(description="command")
    def sent(self, command: InstanceCommand) -> str:
        return ui.code(last_masker().text(command.command))

    @admin.display(description="command")
    def whole(self, command: InstanceCommand) -> str:
        return ui.pre(current_masker().text(f"{command.command} {command.args}"))

    @admin.display(description="status", ordering="status")
    def state(self, command: InstanceCommand) -> str:
        return ui.badge(command.status)

    @admin.display(description="reply")
    def output(self, command: InstanceCommand) -> str:
        return ui.output(command.reply)
