from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest
from unfold.widgets import UnfoldAdminPasswordWidget, UnfoldBooleanSwitchWidget

from stardust_mcp.admin_ui import ui
from stardust_mcp.monitor.models import MetricSource


class MetricSourceForm(forms.ModelForm[MetricSource]):
    """The token is never sent back to a browser, nor on to another URL."""

    remove_token = forms.BooleanField(required=False, widget=UnfoldBooleanSwitchWidget)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["bearer_token"] = ""
        if token := self.fields.get("bearer_token"):
            placeholder = "Unchanged" if self.instance.bearer_token else ""
            token.widget = UnfoldAdminPasswordWidget(attrs={"autocomplete": "new-password", "placeholder": placeholder})

    def typed_secrets(self) -> list[str]:
        return ["bearer_token"] if self.data.get("bearer_token") else []

    def clean(self) -> None:
        super().clean()
        values, stored = self.cleaned_data, self.instance.bearer_token
        if stored and values.get("bearer_token") == "" and not values.get("remove_token"):
            values["bearer_token"] = stored
            if "url" in self.changed_data:
                self.add_error(
                    "bearer_token", "The stored token is not sent to a new URL. Type it again, or remove it."
                )


@admin.register(MetricSource)
class MetricSourceAdmin(ui.ModelAdmin):
    icon, position = "query_stats", 35
    member_levels = ui.CHANGED_BY_ADMINS
    form = MetricSourceForm
    list_display = ("name", "address", "has_token", "project", "enable")
    list_filter = ("enable", "project")
    list_select_related = ("project",)
    search_fields = ("name", "url", "remark")
    ordering = ("name",)
    readonly_fields = ("has_token",)

    def platform_fields(self, row: MetricSource | None) -> tuple[str, ...]:
        return ("url",)  # the platform dials it and shows the answer, and it could be another team's Prometheus

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        token: tuple[str, ...] = ("has_token",)
        if self.permits(request, "change" if obj else "add", obj):
            token = ("bearer_token", "remove_token") if obj and obj.bearer_token else ("bearer_token",)
        return ("name", "project", "url", *token, "enable", "remark")

    @admin.display(description="URL", ordering="url")
    def address(self, source: MetricSource) -> str:
        return ui.code(source.url, 60)

    @admin.display(description="bearer token")
    def has_token(self, source: MetricSource) -> str:
        return "set" if source.bearer_token else "none"

    @ui.button("Test", action="monitor_query", when=lambda source: source.enable)
    def test(self, request: HttpRequest, source: MetricSource) -> str:
        found = ui.run_action(request, "monitor_query", {"source_id": source.pk})
        return f"It answers, and has {found['total']} metric names."
