from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html

from stardust_mcp.admin_ui import ui
from stardust_mcp.fleet.models import Project
from stardust_mcp.fleet.resource_types import with_counts


@admin.register(Project)
class ProjectAdmin(ui.ModelAdmin):
    icon, position = "folder", 30
    list_display = ("name", "enable", "node_count", "app_count", "remark")
    fields = ("name", "enable", "remark")
    search_fields = ("name", "remark")
    ordering = ("name",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Project]:
        return with_counts(super().get_queryset(request))

    @admin.display(description="nodes", ordering="node_count")
    def node_count(self, project: Project) -> str:
        url = f"{reverse('admin:fleet_node_changelist')}?project__id__exact={project.pk}"
        return format_html('<a class="sd-link" href="{}">{}</a>', url, vars(project)["node_count"])

    @admin.display(description="apps", ordering="app_count")
    def app_count(self, project: Project) -> int:
        return int(vars(project)["app_count"])
