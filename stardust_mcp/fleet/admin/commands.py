from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from stardust_mcp.access.scope import MANAGE
from stardust_mcp.admin_ui import ui
from stardust_mcp.fleet.models import Command
from stardust_mcp.protocol.failures import Failed


@admin.register(Command)
class CommandAdmin(ui.ReadOnlyAdmin):
    icon, position = "terminal", 20
    member_levels = {"view": MANAGE}
    list_display = ("id", "line", "sent_to", "state", "exit_code", "actor_name", "sent")
    list_display_links = ("id", "line")
    list_filter = ("status",)
    search_fields = ("command", "args", "node_name", "node__name", "actor_name")
    ordering = ("-pk",)
    show_full_result_count = False
    fieldsets = (
        (None, {"fields": ("whole_line", ("state", "exit_code"), "message", "sent_to", ("actor_name", "auth_action"))}),
        ("Output", {"fields": ("standard_output", "standard_error")}),
        ("Times", {"fields": (("create_time", "expire_time"), ("started_time", "finished_time"))}),
    )

    def get_queryset(self, request: HttpRequest) -> QuerySet[Command]:
        return super().get_queryset(request).select_related("node").defer("script", "stdout", "stderr")

    @admin.display(description="command")
    def line(self, command: Command) -> str:
        return ui.code(f"{command.command} {command.args}".strip())

    @admin.display(description="command")
    def whole_line(self, command: Command) -> str:
        return ui.pre(f"{command.command} {command.args}".strip())

    @admin.display(description="node", ordering="node_name")
    def sent_to(self, command: Command) -> str:
        return ui.link(command.node, command.sent_to) if command.node else f"{command.sent_to} (deleted)"

    @admin.display(description="status", ordering="status")
    def state(self, command: Command) -> str:
        return ui.badge(command.status)

    @admin.display(ordering="create_time")
    def sent(self, command: Command) -> str:
        return ui.ago(command.create_time)

    def standard_output(self, command: Command) -> str:
        return _stream(command, command.stdout, command.stdout_bytes)

    def standard_error(self, command: Command) -> str:
        return _stream(command, command.stderr, command.stderr_bytes)

    @ui.button(
        "Cancel",
        action="node_cancel_command",
        when=lambda command: command.status in Command.OPEN,
        confirm="A waiting command is never sent, and a running one is killed. Cancel it?",
        danger=True,
    )
    def cancel(self, request: HttpRequest, command: Command) -> str:
        params = {"command_id": command.pk}
        if not ui.run_action(request, "node_cancel_command", params, button="command_cancel")["cancelled"]:
            raise Failed(f"{command} has ended already.")
        return f"{command} was cancelled."


def _stream(command: Command, text: str, total: int) -> str:
    return ui.pre(f"{text}\n[… cut at {command.max_bytes} of {total} bytes …]" if total > command.max_bytes else text)
