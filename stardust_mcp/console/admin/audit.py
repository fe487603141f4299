from typing import Any

from django import forms
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import timezone

from stardust_mcp.access.models import Approval, Token
from stardust_mcp.access.scope import MANAGE, Scope
from stardust_mcp.admin_ui import ui
from stardust_mcp.admin_ui.theme import apply_theme
from stardust_mcp.audit import cancellation, export
from stardust_mcp.audit.labels import ids_in, rows_of
from stardust_mcp.audit.models import Entry
from stardust_mcp.audit.selection import MAX_ID, Selection
from stardust_mcp.console import audit_listing
from stardust_mcp.core.actor import Actor
from stardust_mcp.core.id_sets import all_among
from stardust_mcp.dispatch import registry
from stardust_mcp.protocol.failures import Failed


class PagedSelection(Selection):
    before = forms.IntegerField(required=False, min_value=1, max_value=MAX_ID, widget=forms.HiddenInput)


def _is_cancellable(entry: Entry) -> bool:
    action = registry.actions.get(entry.action)
    return bool(action and action.cancellable)


@admin.register(Entry)
class EntryAdmin(ui.ReadOnlyAdmin):
    icon, position = "receipt_long", 30
    member_levels = ui.READ_BY_MEMBERS

    def restrict(self, scope: Scope, level: int) -> QuerySet[Entry]:
        """The rows that concern none but the person's projects, and the calls of the tokens that they own."""
        own_tokens = Token.objects.filter(owner=scope.actor.id or 0).values("pk")
        return Entry.objects.filter(all_among("projects", scope.project_ids(level)) | Q(token_id__in=own_tokens))

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> Any:
        """Pages by id and counts nothing, so that it opens as fast with millions of rows as with ten."""
        if not self.has_view_permission(request):
            raise PermissionDenied
        form, entries = PagedSelection(request.GET), []
        if form.is_valid():
            chosen = form.entries(self.get_queryset(request)).filter(pk__lt=form.cleaned_data["before"] or MAX_ID)
            entries = list(chosen.defer("full_arguments", "output")[: self.list_per_page + 1])
        shown = entries[: self.list_per_page]
        return self.render(
            request,
            "audit/entries.html",
            "Audit",
            form=apply_theme(form),
            table=audit_listing.entries_table(
                shown, "Nothing matches." if request.GET else "Nothing has been recorded yet."
            ),
            older_than=shown[-1].pk if len(entries) > len(shown) else None,
        )

    def row_page(self, request: HttpRequest, entry: Entry) -> HttpResponseBase:
        labels = entry.resources.split()
        return self.render(
            request,
            "audit/entry.html",
            entry.action or entry.tool,
            entry,
            resources=audit_listing.resource_links(entry, rows_of(labels)),
            arguments=audit_listing.readable(entry.full_arguments or entry.arguments),
            outcome=audit_listing.outcome_badges(entry),
            approval=ui.visible_rows(request, Approval).filter(pk__in=ids_in(entry, "approval")).first(),
            is_open=cancellation.is_open(entry),
            controls=self.controls(request, entry),
        )

    @ui.button(
        "Cancel",
        permission="fleet.change_command",
        level=MANAGE,
        when=lambda entry: _is_cancellable(entry) and cancellation.is_open(entry),
        confirm="Its command is killed. Cancel it?",
        danger=True,
    )
    def cancel(self, request: HttpRequest, entry: Entry) -> str:
        if not _is_cancellable(entry):
            raise Failed("This call cannot be cancelled here. A command or a job is cancelled on its own page.")
        cancellation.request(Actor.of_request(request), entry)
        return "The call was told to stop. Its outcome will say how it ended."

    @ui.page()
    def export_csv(self, request: HttpRequest) -> HttpResponseBase:
        return _download(request, self.get_queryset(request), "csv", "text/csv")

    @ui.page()
    def export_jsonl(self, request: HttpRequest) -> HttpResponseBase:
        return _download(request, self.get_queryset(request), "jsonl", "application/jsonl")


def _download(request: HttpRequest, rows: QuerySet[Entry], form: str, content_type: str) -> HttpResponseBase:
    selection = Selection(request.GET)
    if not selection.is_valid():  # the list says what is wrong, and keeps what was typed
        return redirect(reverse("admin:audit_entry_changelist", query=request.GET))
    return StreamingHttpResponse(
        export.FORMATS[form](export.oldest_first(selection.entries(rows))),
        content_type=f"{content_type}; charset=utf-8",
        headers={"Content-Disposition": f'attachment; filename="audit-{timezone.localdate()}.{form}"'},
    )
