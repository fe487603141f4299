from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.auth.models import Group, User
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html
from unfold.widgets import UnfoldAdminTextInputWidget

from stardust_mcp.access import members
from stardust_mcp.access.models import Membership
from stardust_mcp.admin_ui import ui
from stardust_mcp.fleet.models import Project
from stardust_mcp.fleet.resource_types import with_counts


class MemberForm(forms.ModelForm[Membership]):
    """Names are typed, not picked: a list would show every team's people."""

    user = forms.CharField(required=False, widget=UnfoldAdminTextInputWidget({"placeholder": "A user's name"}))
    group = forms.CharField(required=False, widget=UnfoldAdminTextInputWidget({"placeholder": "Or a group's"}))

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial = {**self.initial, "user": str(self.instance.user or ""), "group": str(self.instance.group or "")}

    def clean_user(self) -> User | None:
        return members.user_named(name) if (name := self.cleaned_data["user"]) else None

    def clean_group(self) -> Group | None:
        name = self.cleaned_data["group"]
        if (group := members.group_named(name) if name else None) is None and name:
            raise forms.ValidationError(f"There is no group named {name!r}.")
        return group


class MemberInline(ui.Inline):
    model = Membership
    form = MemberForm
    fields = ("user", "group", "role")

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return self.fields if self.has_change_permission(request, obj) else ("member", "role")

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return ("member",)

    def member(self, membership: Membership) -> str:
        return f"group {membership.group}" if membership.group else str(membership.user or "")


@admin.register(Project)
class ProjectAdmin(ui.ModelAdmin):
    icon, position = "folder", 30
    member_levels = ui.CHANGED_BY_ADMINS
    list_display = ("name", "enable", "node_count", "app_count", "remark")
    fields = ("name", "enable", "four_eyes", "remark")
    inlines = (MemberInline,)
    search_fields = ("name", "remark")
    ordering = ("name",)

    def platform_fields(self, row: Project) -> tuple[str, ...]:
        return ("name", "four_eyes")  # the project named default gets whatever names no project

    def get_queryset(self, request: HttpRequest) -> QuerySet[Project]:
        return with_counts(super().get_queryset(request))

    @admin.display(description="nodes", ordering="node_count")
    def node_count(self, project: Project) -> str:
        url = f"{reverse('admin:fleet_node_changelist')}?project__id__exact={project.pk}"
        return format_html('<a class="sd-link" href="{}">{}</a>', url, vars(project)["node_count"])

    @admin.display(description="apps", ordering="app_count")
    def app_count(self, project: Project) -> int:
        return int(vars(project)["app_count"])
