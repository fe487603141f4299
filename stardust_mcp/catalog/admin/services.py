from typing import Any

from django.contrib import admin, messages
from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest

from stardust_mcp.access.scope import MANAGE, Level, Scope
from stardust_mcp.admin_ui import ui
from stardust_mcp.catalog.admin.instances import seen, source
from stardust_mcp.catalog.models import Service, ServiceProvider
from stardust_mcp.catalog.service_checks import warnings_about
from stardust_mcp.catalog.services import healthy_providers, with_state


def provider_table(providers: QuerySet[ServiceProvider], empty: str, limit: int | None = None) -> str:
    rows = (
        (
            ui.link(each.service),
            ui.link(each.app),
            ui.link(each),
            ui.badge(each.state),
            ui.code(each.address),
            each.version or None,
            each.effective_weight,
            ui.ago(each.update_time),
        )
        for each in with_state(providers).select_related("service", "app").order_by("service__name", "client")[:limit]
    )
    return ui.table(("Service", "App", "Client", "State", "Address", "Version", "Weight", "Last seen"), rows, empty)


def warn_about(request: HttpRequest, services: QuerySet[Service]) -> None:
    for warning in warnings_about(services):
        messages.warning(request, warning)


@admin.register(Service)
class ServiceAdmin(ui.ModelAdmin):
    icon, position = "hub", 30
    member_levels = ui.MANAGED_BY_ADMINS
    change_form_template = "catalog/service.html"
    list_display = ("name", "project", "serving", "private", "enable")
    list_filter = ("project", "private", "enable")
    search_fields = ("name",)
    fields = ("name", "project", "enable", "private", "remark")

    def get_queryset(self, request: HttpRequest) -> Any:
        healthy = Count("providers", filter=Q(providers__in=healthy_providers()))
        services = super().get_queryset(request).select_related("project").order_by("name")
        return services.annotate(healthy=healthy, known=Count("providers"))

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        if (service := kwargs.get("obj")) and ui.allows(request, service, "catalog.view_serviceprovider"):
            context["providers"] = provider_table(service.providers.all(), "Nothing provides it now.")
        return super().render_change_form(request, context, *args, **kwargs)

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: Any) -> None:
        super().save_model(request, obj, form, change)
        warn_about(request, Service.objects.filter(pk=obj.pk))

    @admin.display(description="providers serving", ordering="healthy")
    def serving(self, service: Service) -> str:
        healthy, known = vars(service)["healthy"], vars(service)["known"]
        tone = "plain" if not known else "success" if healthy == known else "warning" if healthy else "danger"
        return ui.badge(f"{healthy} of {known}", tone)


@admin.register(ServiceProvider)
class ServiceProviderAdmin(ui.ModelAdmin):
    icon, position = "lan", 40
    member_levels = {"view": Level.READ, "change": MANAGE, "delete": MANAGE}
    list_display = ("client", "service", "app", "state", "address", "version", "weight_in_use", source, seen)
    list_filter = ("service", "app", "enable", "healthy")
    list_select_related = ("service", "app")
    search_fields = ("service__name", "client", "address")
    ordering = ("service__name", "client")
    readonly_fields = (
        "weight",
        "service",
        "app",
        "client",
        "state",
        "address",
        "version",
        "scope",
        "tag",
        "update_time",
    )
    fields = ("enable", "weight_override", *readonly_fields)

    def restrict(self, scope: Scope, level: int) -> QuerySet[ServiceProvider]:
        """Without the public providers of other projects, which only discovery needs."""
        return ServiceProvider.objects.filter(scope.covering(ServiceProvider.grant_paths, level))

    def get_queryset(self, request: HttpRequest) -> Any:
        return with_state(super().get_queryset(request))

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: Any) -> None:
        # Only what was edited: the rest may have been reported anew since the row was read.
        edited = {name: form.cleaned_data[name] for name in form.changed_data}
        ServiceProvider.objects.filter(pk=obj.pk).update(**edited)

    def state(self, provider: ServiceProvider) -> str:
        return ui.badge(provider.state)

    @admin.display(description="weight")
    def weight_in_use(self, provider: ServiceProvider) -> int:
        return provider.effective_weight

    @admin.display(description="tags")
    def tag(self, provider: ServiceProvider) -> str:
        return ", ".join(provider.tags) or "-"
