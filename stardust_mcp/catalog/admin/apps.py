from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Count, Q
from django.forms.fields import InvalidJSONInput
from django.http import HttpRequest, HttpResponseBase
from django.utils import timezone
from unfold.widgets import UnfoldAdminTextareaWidget

from stardust_mcp.access.scope import MANAGE
from stardust_mcp.admin_ui import ui
from stardust_mcp.catalog import credentials
from stardust_mcp.catalog.admin.services import warn_about
from stardust_mcp.catalog.models import App, Service
from stardust_mcp.catalog.panels import render_panels
from stardust_mcp.core.actor import Actor
from stardust_mcp.core.addresses import public_url
from stardust_mcp.core.text import storable
from stardust_mcp.protocol.failures import Failed


class CommandsField(forms.JSONField):
    """JSON can spell characters that neither a database nor a page can hold."""

    def validate(self, value: Any) -> None:
        super().validate(value)
        texts = [*value, *value.values()] if isinstance(value, dict) else []
        if any(storable(str(text)) != str(text) for text in texts):
            raise forms.ValidationError("This holds a NUL or half a character.")

    def bound_data(self, data: Any, initial: Any) -> Any:
        return InvalidJSONInput(data or "")  # shown again as it was typed


class AppForm(forms.ModelForm[App]):
    class Meta:
        field_classes = {"commands": CommandsField}
        widgets = dict.fromkeys(("commands", "remark"), UnfoldAdminTextareaWidget({"rows": 3}))


@admin.register(App)
class AppAdmin(ui.ModelAdmin):
    icon, position = "apps", 10
    member_levels = ui.MANAGED_BY_ADMINS
    form = AppForm
    change_form_template = "catalog/app.html"
    list_display = ("name", "display_name", "project", "category", "version", "online", "enable")
    list_filter = ("project", "enable", "category")
    search_fields = ("name", "display_name")
    fieldsets = (
        (None, {"fields": ("name", "display_name", "project", "category", "enable", "remark")}),
        ("What tokens may do", {"fields": ("commands", "config_read_only", "writable_keys")}),
    )

    def get_queryset(self, request: HttpRequest) -> Any:
        online = Count("instances", filter=Q(instances__expire_time__gt=timezone.now()))
        return super().get_queryset(request).select_related("project").annotate(online=online).order_by("name")

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        if app := kwargs.get("obj"):
            context |= {
                "panels": render_panels(request, app),
                "secrets": ui.allows(request, app, "catalog.view_appsecret", MANAGE) and app.secrets.order_by("pk"),
                "may_revoke": ui.allows(request, app, "catalog.delete_appsecret", MANAGE),
            }
        return super().render_change_form(request, context, *args, **kwargs)

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: Any) -> None:
        super().save_model(request, obj, form, change)
        if "project" in form.changed_data:
            warn_about(request, Service.objects.filter(providers__app=obj))

    @admin.display(description="instances online", ordering="online")
    def online(self, app: App) -> int:
        return int(vars(app)["online"])

    # A full secret reads the app's config in clear, so the right to edit the app is not enough to issue one.
    @ui.button("Issue a secret", permission="catalog.add_appsecret", level=MANAGE)
    def issue_secret(self, request: HttpRequest, app: App) -> HttpResponseBase:
        return self._issue(request, app, ingest_only=False)

    @ui.button("Issue an ingest-only secret", permission="catalog.add_appsecret", level=MANAGE)
    def issue_ingest_secret(self, request: HttpRequest, app: App) -> HttpResponseBase:
        return self._issue(request, app, ingest_only=True)

    @ui.button("", permission="catalog.delete_appsecret", level=MANAGE)
    def revoke_secret(self, request: HttpRequest, app: App) -> str:
        for secret in app.secrets.all():
            if str(secret.pk) == request.POST.get("id"):
                credentials.revoke(Actor.of_request(request), secret)
                return f"Revoked {secret}"
        raise Failed("That secret is revoked already.")

    def _issue(self, request: HttpRequest, app: App, *, ingest_only: bool) -> HttpResponseBase:
        secret, url = credentials.issue(Actor.of_request(request), app, ingest_only=ingest_only), public_url(request)
        snippets = {
            "OpenTelemetry": f"OTEL_EXPORTER_OTLP_ENDPOINT={url}\nOTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf\n"
            f"OTEL_EXPORTER_OTLP_HEADERS=Authorization=Bearer%20{secret}"
        }
        if not ingest_only:
            snippets["Config"] = f"curl -H 'Authorization: Bearer {secret}' {url}/api/v1/config"
        return self.show_secret(request, secret, f"A new secret for {app}", app, snippets)
