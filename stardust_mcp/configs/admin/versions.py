from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect

from stardust_mcp.admin_ui import ui
from stardust_mcp.configs import history, published
from stardust_mcp.configs.admin import components
from stardust_mcp.configs.models import ConfigVersion
from stardust_mcp.configs.redaction import ConfigRedactor
from stardust_mcp.protocol.failures import Failed


def _can_return_to(version: ConfigVersion) -> bool:
    return not version.app.config_read_only and version.number < published.latest_number(version.app)


def _can_undo(version: ConfigVersion) -> bool:
    return not version.app.config_read_only and version.number == published.latest_number(version.app)


@admin.register(ConfigVersion)
class ConfigVersionAdmin(ui.ReadOnlyAdmin):
    in_sidebar = False
    member_levels = ui.READ_BY_MEMBERS
    change_form_template = "configs/version.html"
    list_display = ("number", "app", "actor_name", "summary", "create_time")
    list_filter = ("app",)
    search_fields = ("app__name", "actor_name", "summary")

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        return []

    def get_queryset(self, request: HttpRequest) -> QuerySet[ConfigVersion]:
        return super().get_queryset(request).select_related("app").defer("entries_json").order_by("-pk")

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        version = kwargs["obj"]
        redactor = ConfigRedactor(version.app)
        entries = (
            (ui.code(shown.key, 128), shown.scope or None, components.value_of(shown), shown.comment)
            for shown in map(redactor.show, version.config.entries)
        )
        context |= {
            "changes": components.change_table(
                redactor, history.changes_in(version.app, [version.number])[version.number]
            ),
            "entries": ui.table(("Key", "Scope", "Value", "Comment"), entries, "It has no keys."),
        }
        return super().render_change_form(request, context, *args, **kwargs)

    @ui.button(
        "Roll back to this version",
        action="config_rollback",
        when=_can_return_to,
        confirm="Publish this version anew? An app has it from its next start.",
    )
    def roll_back(self, request: HttpRequest, version: ConfigVersion) -> HttpResponseBase:
        return self._return_to(request, version, version.number)

    @ui.button(
        "Undo this version",
        action="config_rollback",
        when=_can_undo,
        confirm="Publish the config as it was before this version? An app has it from its next start.",
    )
    def undo(self, request: HttpRequest, version: ConfigVersion) -> HttpResponseBase:
        if (latest := published.latest_number(version.app)) != version.number:
            raise Failed(f"Nothing was undone: version {latest} has been published since.")
        return self._return_to(request, version, version.number - 1)

    def _return_to(self, request: HttpRequest, version: ConfigVersion, number: int) -> HttpResponseBase:
        result = ui.run_action(request, "config_rollback", {"app_id": version.app_id, "version": number})
        messages.success(
            request, components.wording(result) if result["changes_total"] else "That is what is published."
        )
        return redirect("admin:configs_configuration_change", version.app_id)
