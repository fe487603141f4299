from typing import Any

from django.contrib import admin
from django.http import FileResponse, HttpRequest
from django.template.defaultfilters import filesizeformat

from stardust_mcp.access.scope import MANAGE, Level
from stardust_mcp.admin_ui import ui
from stardust_mcp.core.actor import Actor
from stardust_mcp.releases import versions
from stardust_mcp.releases.models import Version
from stardust_mcp.releases.verification import rejections


@admin.register(Version)
class VersionAdmin(ui.ModelAdmin):
    icon, position = "inventory_2", 20
    member_levels = {"view": Level.READ, "change": MANAGE, "delete": MANAGE}
    list_display = ("name", "deploy", "commit", "archive_size", "created_by", "create_time", "rejection", "enable")
    list_filter = ("deploy", "enable")
    list_select_related = ("deploy",)
    search_fields = ("name", "commit_id", "commit_log", "sha256")
    ordering = ("-pk",)
    readonly_fields = (
        *("name", "deploy", "archive_size", "sha256", "commit_id", "commit_log", "commit_time"),
        *("created_by", "create_time", "rejected"),
    )
    fields = (*readonly_fields, "enable")

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False  # a deploy set's page builds and uploads them

    def commit(self, version: Version) -> str:
        return ui.code(f"{version.commit_id[:8]} {version.commit_log}".strip(), 60)

    @admin.display(description="size", ordering="size")
    def archive_size(self, version: Version) -> str:
        return filesizeformat(version.size)

    @admin.display(description="rejected", ordering="rejected")
    def rejection(self, version: Version) -> str:
        return ui.badge("rejected", "danger") if version.rejected else "-"

    @ui.button(
        "Clear rejection",
        permission="change",
        when=lambda version: version.rejected,
        confirm="Let it be shipped again by a call that names no version?",
    )
    def clear_rejection(self, request: HttpRequest, version: Version) -> str:
        rejections.clear(Actor.of_request(request), version)
        return f"Version {version} is no longer rejected."

    @ui.page("Download", level=MANAGE, on_row=True)  # an archive is not masked
    def download(self, request: HttpRequest, version: Version) -> FileResponse:
        name = f"{version.release}.{'tar.gz' if version.is_compressed else 'tar'}"
        return FileResponse(versions.open_archive(version), as_attachment=True, filename=name)
