from itertools import groupby
from operator import attrgetter
from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponseBase

from stardust_mcp.access import action_set
from stardust_mcp.access.models import Switches
from stardust_mcp.admin_ui import ui
from stardust_mcp.dispatch import visible_actions
from stardust_mcp.dispatch.action import BaseAction


@admin.register(Switches)
class SwitchesAdmin(ui.SingleRowAdmin):
    icon, position = "toggle_on", 40
    sidebar_links = [("Actions", "bolt", "admin:access_switches_action_list")]
    records_changes = False  # access.signals does

    @ui.page(route="catalogue")
    def action_list(self, request: HttpRequest) -> HttpResponseBase:
        enabled = Switches.load().action_set
        known = visible_actions.within(ui.principal_of(request).scope)
        by_module = groupby(sorted(known, key=attrgetter("module")), attrgetter("module"))
        modules = {module: [_describe(action, enabled) for action in actions] for module, actions in by_module}
        return self.render(request, "console/actions.html", "Actions", modules=modules, action_set=enabled, opts=None)


def _describe(action: BaseAction[Any], enabled: str) -> dict[str, Any]:
    required = action.input_schema.get("required", ())
    parameters = (
        (
            ui.code(name),
            schema.get("type", "any"),
            "required" if name in required else f"default {schema['default']}" if "default" in schema else "",
            schema.get("description", ""),
        )
        for name, schema in action.input_schema.get("properties", {}).items()
    )
    return {
        "action": action,
        "level_varies": type(action).level_for is not BaseAction.level_for,
        "enabled": action_set.includes(enabled, action.name, action.module),
        "parameters": ui.table((), parameters, "No parameters."),
    }
