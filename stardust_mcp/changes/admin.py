from dataclasses import replace
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect
from django.utils.html import format_html_join

from stardust_mcp.access.scope import ALL, GrantType, Level
from stardust_mcp.admin_ui import ui
from stardust_mcp.changes.models import Change
from stardust_mcp.changes.reading import VisibleChange, as_seen_by, names_of
from stardust_mcp.core.secret_values import current_masker
from stardust_mcp.core.text import visible

_READ_EVERYTHING = frozenset((kind, ALL, int(Level.READ)) for kind in GrantType.values)


@admin.register(Change)
class ChangeAdmin(ui.ReadOnlyAdmin):
    icon, position = "difference", 5
    member_levels = ui.READ_BY_MEMBERS
    change_form_template = "changes/change.html"
    list_display = ("what", "state", "kind", "app", "on_nodes", "actor_name", "when")
    list_filter = ("kind", "status", "app", "nodes")
    list_select_related = ("app",)
    search_fields = ("summary", "actor_name")
    ordering = ("-create_time", "-pk")
    show_full_result_count = False
    fieldsets = ((None, {"fields": ()}),)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Change]:
        return super().get_queryset(request).defer("diff", "undo_json")

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        listing = super().get_changelist_instance(request)
        seen = self._seen(request, [change.pk for change in listing.result_list])
        for change in listing.result_list:
            vars(change)["seen"] = seen[change.pk]
        return listing

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        (seen,) = self._seen(request, [kwargs["obj"].pk]).values()
        masker = current_masker()  # a value may have become a secret since
        context |= {
            "seen": seen,
            "record": seen.change,
            "job": getattr(seen.change, "job", None),
            "reason": masker.known_values(seen.change.reason),
            "diffs": [(names_of(nodes), masker.known_values(text)) for text, nodes in seen.diffs_by_nodes.items()],
        }
        return super().render_change_form(request, context, *args, **kwargs)

    def controls(self, request: HttpRequest, row: Any = None) -> list[dict[str, Any]]:
        may_revert = row is not None and self.permits(request, "", row, row.revert_level)
        return super().controls(request, row) if may_revert else []

    @admin.display(description="change")
    def what(self, change: Change) -> str:
        return visible(change.summary[:200])

    @admin.display(description="status", ordering="status")
    def state(self, change: Change) -> str:
        fresh: Change = vars(change)["seen"].change
        badges = [
            fresh.status,
            *(["reverted"] if fresh.revert and fresh.revert.status == fresh.Status.SUCCEEDED else []),
        ]
        return format_html_join(" ", "{}", ((ui.badge(each),) for each in badges))

    @admin.display(description="nodes")
    def on_nodes(self, change: Change) -> str:
        return names_of(vars(change)["seen"].nodes) or "-"

    @admin.display(description="time", ordering="create_time")
    def when(self, change: Change) -> str:
        return ui.ago(change.create_time)

    @ui.button(
        "Revert",
        permission="",
        level=Level.OPERATE,
        when=lambda change: not change.why_not_revertible,
        confirm="Undo this change? It is refused if the thing has changed since.",
        danger=True,
    )
    def revert(self, request: HttpRequest, change: Change) -> HttpResponseBase:
        job = ui.run_action(request, "change_revert", {"change_id": change.pk, "timeout": 0})
        return redirect("admin:releases_job_change", job["job_id"])

    def _seen(self, request: HttpRequest, ids: list[int]) -> dict[int, VisibleChange]:
        """The Django permission stands for `read` everywhere, so the text of a command still takes a role."""
        scope = ui.principal_of(request).scope
        if self.holds(request, "view"):
            scope = replace(scope, grants=scope.grants | _READ_EVERYTHING)
        return {each.change.pk: each for each in as_seen_by(scope, Change.objects.filter(pk__in=ids))}
