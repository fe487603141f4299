import json
from typing import Any

from django.conf import settings
from django.contrib import admin
from django.core.exceptions import PermissionDenied, ValidationError
from django.http import HttpRequest

from stardust_mcp.admin_ui import ui
from stardust_mcp.admin_ui.bases import Outcome
from stardust_mcp.core.actor import Actor
from stardust_mcp.core.addresses import public_url
from stardust_mcp.gateway import credentials, proxies, traefik
from stardust_mcp.gateway.backends import backends_of
from stardust_mcp.gateway.models import Cluster, ProxySecret, Route
from stardust_mcp.gateway.validators import domains_overlap


@admin.register(Route)
class RouteAdmin(ui.ModelAdmin):
    icon, position = "alt_route", 10
    member_levels = ui.MANAGED_BY_ADMINS
    list_display = ("name", "matches", "leads_to", "priority", "project", "enable")
    list_filter = ("enable", "project")
    list_select_related = ("cluster", "project")
    search_fields = ("name", "domain", "path")
    ordering = ("-priority", "name")
    fieldsets = (
        (None, {"fields": ("name", "project", "enable")}),
        ("Requests", {"fields": ("domain", "path", "methods", "priority")}),
        ("Destination", {"fields": ("cluster", "strip_prefix")}),
        (None, {"fields": ("remark",)}),
    )

    def check_member_edit(self, form: Any) -> None:
        """Every team's routes are served by one proxy, where the best match wins."""
        route = form.instance
        if route.pk and {"domain", "path", "methods", "priority"}.isdisjoint(form.changed_data):
            return
        if not route.domain:
            raise ValidationError({"domain": "A route for any domain needs a platform-wide permission."})
        others = Route.objects.exclude(project=route.project_id).exclude(domain="").values_list("domain", flat=True)
        if any(domains_overlap(route.domain, other) for other in (*others, *settings.ALLOWED_HOSTS)):
            raise ValidationError({"domain": "A route outside this project serves this domain, or the platform does."})

    def matches(self, route: Route) -> str:
        return ui.code(f"{','.join(route.methods).upper()} {route.domain or '*'}{route.path}".strip())

    @admin.display(description="cluster", ordering="cluster__name")
    def leads_to(self, route: Route) -> str:
        return ui.link(route.cluster)

    @ui.page("What the proxy gets", permission="gateway.view_cluster")
    def proxy(self, request: HttpRequest) -> Outcome:
        if not self.holds(request, "view"):  # it shows routes as well as clusters
            raise PermissionDenied
        secret, served = ProxySecret.objects.first(), json.dumps(traefik.configuration(), indent=2)
        shown = {"secret": secret, "served": served, "proxies": proxies.live()}
        return self.render(request, "gateway/proxy.html", "What the proxy gets", **shown)

    @ui.button(
        "Issue the proxy's secret",
        permission="gateway.change_proxysecret",
        on_row=False,
        confirm="An earlier secret stops working. Traefik keeps the routes that it has until it is given the new one.",
    )
    def issue_secret(self, request: HttpRequest) -> Outcome:
        secret = credentials.issue(Actor.of_request(request))
        snippet = traefik.static_configuration(public_url(request), secret)
        return self.show_secret(request, secret, "The proxy's secret", snippets={"traefik.yml": snippet})


@admin.register(Cluster)
class ClusterAdmin(ui.ModelAdmin):
    icon, position = "hub", 20
    member_levels = ui.MANAGED_BY_ADMINS
    list_display = ("name", "follows", "in_use", "balancing", "project", "enable")
    list_filter = ("enable", "project")
    list_select_related = ("service", "project")
    search_fields = ("name", "addresses")
    ordering = ("name",)
    readonly_fields = ("servers",)
    fieldsets = (
        (None, {"fields": ("name", "project", "enable")}),
        ("Servers", {"fields": ("service", "addresses", "servers")}),
        ("Balancing", {"fields": ("load_balance", "session_sticky", "health_path", "health_interval")}),
        (None, {"fields": ("remark",)}),
    )

    def platform_fields(self, row: Cluster | None) -> tuple[str, ...]:
        return ("addresses",)  # they could be another team's servers

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        changelist = super().get_changelist_instance(request)
        backends = backends_of(list(changelist.result_list))
        for cluster in changelist.result_list:
            vars(cluster)["backends"] = backends[cluster.pk]
        return changelist

    def follows(self, cluster: Cluster) -> str:
        return ui.link(cluster.service) if cluster.service else ui.code(" ".join(cluster.addresses), 60)

    @admin.display(description="servers in use")
    def in_use(self, cluster: Cluster) -> str:
        backends = vars(cluster)["backends"]
        active = len(backends.active)
        tone = "danger" if not active else "warning" if active < backends.known else "success"
        return ui.badge(f"{active} of {backends.known}", tone)

    @admin.display(ordering="load_balance")
    def balancing(self, cluster: Cluster) -> str:
        return cluster.load_balance + (", sticky" if cluster.session_sticky else "")

    @admin.display(description="servers now")
    def servers(self, cluster: Cluster) -> str:
        if not cluster.pk:
            return "-"
        backends = backends_of([cluster])[cluster.pk]
        rows = [(ui.code(url), ui.badge("in use", "success"), str(weight)) for url, weight in backends.active.items()]
        rows += [(ui.code(address), ui.badge(reason), "-") for address, reason in backends.left_out]
        return ui.table(["Server", "State", "Weight"], rows, f"None, so its routes answer 503. {backends.problem}")
