from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html_join

from stardust_mcp.access.scope import MANAGE
from stardust_mcp.admin_ui import ui
from stardust_mcp.fleet import enrolment, writable_paths
from stardust_mcp.fleet.admin.diagnosis import DiagnosisPages
from stardust_mcp.fleet.admin.enrolment import EnrolmentPages
from stardust_mcp.fleet.admin.file_edit_page import FileEditPage
from stardust_mcp.fleet.admin.fleet_page import FleetPage
from stardust_mcp.fleet.models import Health, Node, Project
from stardust_mcp.fleet.overview import Card
from stardust_mcp.fleet.resource_types import NODE_SEARCH_FIELDS
from stardust_mcp.fleet.status import NodeStatus, status_of, with_status
from stardust_mcp.protocol.failures import Failed


class StatusFilter(admin.SimpleListFilter):
    title = "status"
    parameter_name = "status"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(each.label, each.label) for each in NodeStatus]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        chosen = [each for each in NodeStatus if each.label == self.value()]
        return queryset.filter(status__in=chosen) if self.value() else queryset


@admin.register(Node)
class NodeAdmin(DiagnosisPages, EnrolmentPages, FileEditPage, FleetPage):  # type: ignore[misc]  # the theme retypes an attribute of Django's
    icon, position = "dns", 10
    member_levels = ui.CHANGED_BY_ADMINS
    sidebar_links = [("Fleet", "monitor_heart", "admin:fleet_node_fleet")]
    change_form_template = "fleet/node.html"
    list_display = ("name", "status", "address", "project", "tag_list", "trust_state", "probed")
    list_filter = (StatusFilter, "project", "kind")
    search_fields = NODE_SEARCH_FIELDS
    autocomplete_fields = ("project", "jump")
    ordering = ("name",)
    actions = ["trust_selected", "test_selected"]
    fieldsets = (
        (None, {"fields": (("name", "project"), ("category", "code"), "tags", "enable")}),
        (
            "Connection",
            {
                "fields": (
                    ("kind", "jump"),
                    ("host", "port"),
                    ("user", "identity_file"),
                    "other_identity_files",
                    "host_key",
                )
            },
        ),
        (
            "What agents may do",
            {"fields": ("allow_mutations", "sudo", "approval", "readable_paths", "writable_paths", "checkable_hosts")},
        ),
        ("Upkeep", {"fields": ("services", "upgrade_channels", "remark")}),
    )

    def platform_fields(self, row: Node) -> tuple[str, ...]:
        """The platform's key opens every team's hosts, so where it is used is not for one team to say."""
        keys = ("identity_file", "other_identity_files", "host_key")
        connection = ("project", "kind", "host", "port", "user", "jump", *keys)
        return (*connection, "approval") if row.project.four_eyes else connection

    def get_queryset(self, request: HttpRequest) -> QuerySet[Node]:
        nodes = super().get_queryset(request).select_related("project", "health")
        return with_status(nodes.defer("health__metrics", "health__history"))

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if db_field.name == "project":
            kwargs |= {"required": False, "help_text": "Empty: the project named default."}
        field: Any = super().formfield_for_dbfield(db_field, request, **kwargs)
        if field and db_field.name in ("remark", "upgrade_channels", "writable_paths"):
            field.widget.attrs["rows"] = 3
        if field and db_field.name == "writable_paths":
            field.help_text += f" Such as {writable_paths.EXAMPLE}"
        return field

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: Any) -> None:
        obj.project_id = obj.project_id or Project.default().pk
        super().save_model(request, obj, form, change)

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        if node := kwargs.get("obj"):
            context |= {"card": Card(node), "host_keys": enrolment.pinned_keys(node)}
            context["may_view_commands"] = ui.allows(request, node, "fleet.view_command", MANAGE)
        return super().render_change_form(request, context, *args, **kwargs)

    @admin.display(ordering="status")
    def status(self, node: Node) -> str:
        return ui.badge(status_of(node).label)

    @admin.display(description="tags")
    def tag_list(self, node: Node) -> str:
        return format_html_join(" ", "{}", ((ui.badge(tag, "plain"),) for tag in node.tags[:5])) or "-"

    @admin.display(description="host key")
    def trust_state(self, node: Node) -> str:
        return "-" if node.kind != "ssh" else "pinned" if node.host_key else ui.badge("not pinned", "warning")

    @admin.display(ordering="health__probed_at")
    def probed(self, node: Node) -> str:
        return ui.ago(node.health.probed_at, "never")

    @ui.button("Probe now", action="remote_status", when=lambda node: node.enable)
    def probe(self, request: HttpRequest, node: Node) -> str:
        ui.run_action(request, "remote_status", {"target": str(node.pk), "refresh": True})
        if error := Health.objects.filter(node=node).values_list("error", flat=True).first():
            raise Failed(error)
        return f"{node} is online."
