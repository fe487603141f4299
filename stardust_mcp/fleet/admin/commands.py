from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase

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
    change_form_template = "fleet/command.html"
    fieldsets = ((None, {"fields": ()}),)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Command]:
        commands = super().get_queryset(request).select_related("node")
        return commands.defer("script", "stdout", "stderr", "stdout_rest", "stderr_rest")

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        return super().render_change_form(request, context | self._progress(kwargs["obj"]), *args, **kwargs)

    @admin.display(description="command")
    def line(self, command: Command) -> str:
        return ui.code(f"{command.command} {command.args}".strip())

    @admin.display(description="node", ordering="node_name")
    def sent_to(self, command: Command) -> str:
        return ui.link(command.node, command.sent_to) if command.node else f"{command.sent_to} (deleted)"

    @admin.display(description="status", ordering="status")
    def state(self, command: Command) -> str:
        return ui.badge(command.status)

    @admin.display(ordering="create_time")
    def sent(self, command: Command) -> str:
        return ui.ago(command.create_time)

    @ui.page(on_row=True)
    def progress(self, request: HttpRequest, command: Command) -> HttpResponseBase:
        response = self.render(request, "fleet/command_progress.html", "", command, **self._progress(command))
        if command.status not in Command.OPEN:
            response["HX-Refresh"] = "true"  # the buttons change too
        return response

    @ui.page(on_row=True)
    def download_stdout(self, request: HttpRequest, command: Command) -> HttpResponseBase:
        return _download(command, "stdout")

    @ui.page(on_row=True)
    def download_stderr(self, request: HttpRequest, command: Command) -> HttpResponseBase:
        return _download(command, "stderr")

    @ui.button(
        "Cancel",
        action="node_cancel_command",
        when=lambda command: command.status in Command.OPEN,
        confirm="A waiting command is never sent, and a running one is killed. Cancel it?",
        danger=True,
    )
    def cancel(self, request: HttpRequest, command: Command) -> str:
        params = {"command_id": command.pk}
        answer = ui.run_action(request, "node_cancel_command", params, button="command_cancel")
        if not answer["cancelled"]:
            raise Failed(f"{command} has ended already.")
        return f"{command} was cancelled. {answer['message']}"

    def _progress(self, command: Command) -> dict[str, Any]:
        return {
            "progress_url": command.status in Command.OPEN and self.url("progress", command.pk),
            "sent_to": self.sent_to(command),
            "line": f"{command.command} {command.args}".strip(),
            "streams": [
                (name, _stream(command, name), self.url(f"download_{name}", command.pk))
                for name in ("stdout", "stderr")
            ],
        }


def _stream(command: Command, name: str) -> str:
    head, rest, total = (getattr(command, name + part) for part in ("", "_rest", "_bytes"))
    if command.truncated and not (command.stdout_rest or command.stderr_rest) and total > command.max_bytes:
        rest = f"\n[… cut at {command.max_bytes} of {total} bytes …]"  # 0.1 kept no end
    return f"{head}{rest}"


def _download(command: Command, name: str) -> HttpResponse:
    disposition = f'attachment; filename="command-{command.pk}-{name}.txt"'
    return HttpResponse(
        _stream(command, name), "text/plain; charset=utf-8", headers={"Content-Disposition": disposition}
    )
