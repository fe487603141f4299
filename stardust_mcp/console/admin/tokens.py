from typing import Any

import unfold.admin
from django.contrib import admin, messages
from django.core.exceptions import BadRequest, PermissionDenied
from django.db.models import Prefetch, QuerySet, TextField
from django.http import HttpRequest, HttpResponseBase, JsonResponse
from unfold.widgets import UnfoldAdminTextareaWidget

from stardust_mcp.access import tokens
from stardust_mcp.access.models import Grant, Token
from stardust_mcp.access.principal import as_if_active
from stardust_mcp.access.scope import MANAGE, GrantType, Level, Scope
from stardust_mcp.admin_ui import ui
from stardust_mcp.admin_ui.bases import Outcome
from stardust_mcp.audit.models import Entry
from stardust_mcp.console import clients, effective_access
from stardust_mcp.console.admin.token_forms import GrantsForm, IssueForm, grantable
from stardust_mcp.console.audit_listing import entries_table
from stardust_mcp.core.addresses import public_url
from stardust_mcp.core.queries import containing
from stardust_mcp.fleet.models import Node
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.remote.target import Kind

MAX_SUGGESTIONS = 30
LATEST_CALLS = 5


class StateFilter(admin.SimpleListFilter):
    title = parameter_name = "state"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(state, state) for state in tokens.STATES]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Token]) -> QuerySet[Token]:
        state = self.value() or ""
        return tokens.in_state(queryset, state) if state in tokens.STATES else queryset


class GrantInline(unfold.admin.TabularInline):
    """A grant is part of its token, so the token's permissions decide."""

    model = Grant
    formset = ui.Inline.formset
    fields = ("target", "level", "enable")
    readonly_fields = ("target",)
    extra = 0
    hide_title = True

    def get_queryset(self, request: HttpRequest) -> QuerySet[Grant]:
        return effective_access.named_grants()

    def target(self, grant: Grant) -> str:
        return effective_access.target_of(grant) if grant.pk else ""

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return True

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return admin.site.get_model_admin(Token).has_change_permission(request, obj)

    has_delete_permission = has_change_permission


@admin.register(Token)
class TokenAdmin(ui.ModelAdmin):
    icon, position = "key", 10
    member_levels = {"view": Level.READ} | dict.fromkeys(("add", "change", "delete"), Level.OPERATE)
    records_changes = False  # access.signals does
    change_form_template = "console/token.html"
    list_display = ("name", "state", "owner", "granted", "expires", "last_used", "calls")
    list_filter = (StateFilter, "tools")
    search_fields = ("name", "prefix", "remark")
    ordering = ("-pk",)
    actions = ("disable_selected",)
    watched_fields = ("enable",)
    fields = ("name", "owner", "expire_time", "approval", "tools", "actions", "rate", "networks", "remark")
    formfield_overrides = {TextField: {"widget": UnfoldAdminTextareaWidget(attrs={"rows": 2})}}  # type: ignore[misc, assignment]
    inlines = (GrantInline,)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Token]:
        return (
            super()
            .get_queryset(request)
            .select_related("usage", "owner")
            .prefetch_related(Prefetch("grants", effective_access.named_grants()))
        )

    def platform_fields(self, row: Token) -> tuple[str, ...]:
        return ("owner", "rate")  # the rate limit guards the server, which all teams share

    def permits(self, request: HttpRequest, permission: str, row: Any = None, level: int | None = None) -> bool:
        """A new secret is for the owner: with another's token, a member would escape four_eyes, and removal."""
        if permission != "reset":
            return super().permits(request, permission, row, level)
        is_own = row is None or row.owner_id == request.user.pk
        return self.holds(request, "change") or (is_own and super().permits(request, "change", row))

    def state(self, token: Token) -> str:
        return ui.badge(token.state)

    @admin.display(description="grants")
    def granted(self, token: Token) -> str:
        held = [
            f"{each.get_level_display()} on {effective_access.target_of(each)}"
            for each in token.grants.all()
            if each.enable
        ]
        return ", ".join(held[:2] + ([f"{len(held) - 2} more"] if len(held) > 2 else [])) or "none"

    @admin.display(ordering="expire_time")
    def expires(self, token: Token) -> str:
        return ui.ago(token.expire_time, "never")

    @admin.display(ordering="usage__last_time")
    def last_used(self, token: Token) -> str:
        return ui.ago(token.usage.last_time, "never")

    @admin.display(ordering="usage__call_count")
    def calls(self, token: Token) -> int:
        return token.usage.call_count

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> Any:
        if not self.has_add_permission(request):
            raise PermissionDenied
        form = IssueForm(
            request.POST if request.method == "POST" else None,
            scope=self._granting(request, "add"),
            needed=Level.OPERATE,
        )

        def issue() -> Outcome:
            return self._show_secret(request, form.issue(), form.instance)

        return self._grants_page(request, form, issue, "Issue a token", None, "Issue", "console/issue.html")

    def change_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        if "_saveasnew" in request.POST:  # Django would add a row, past the rules for issuing one
            raise PermissionDenied
        return super().change_view(request, *args, **kwargs)

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        token = kwargs["obj"]
        context |= {
            "warnings": effective_access.warnings(token),
            "covered": effective_access.covered(as_if_active(token.pk).scope),
            "callable_actions": effective_access.callable_actions(token),
            "show_save_and_add_another": False,
        }
        if admin.site.get_model_admin(Entry).has_view_permission(request):
            latest = (
                ui.visible_rows(request, Entry)
                .filter(token_id=token.pk)
                .defer("full_arguments", "output")
                .order_by("-pk")
            )
            context["latest_calls"] = entries_table(list(latest[:LATEST_CALLS]), "It has made no call.")
        return super().render_change_form(request, context, *args, **kwargs)

    @ui.page("Add grants", permission="change", on_row=True)
    def add_grants(self, request: HttpRequest, token: Token) -> Outcome:
        scope, needed = self._granting(request, "change"), Level.OPERATE if token.owner == request.user else MANAGE
        form = GrantsForm(request.POST if request.method == "POST" else None, scope=scope, needed=needed)

        def add() -> Outcome:
            if not (grants := form.grants()):
                raise Failed("Pick a project, a node or an app, or tick a box.")
            tokens.add_grants(token, grants)
            return "The grants hold from the next call."

        return self._grants_page(request, form, add, f"Add grants to {token}", token, "Add", "console/grants.html")

    @ui.page(permission="add|change", level=Level.OPERATE)
    def pick(self, request: HttpRequest) -> JsonResponse:
        if (kind := request.GET.get("type", "")) not in GrantType.values:
            raise BadRequest("No such type of grant.")
        rows = grantable(kind, self._granting(request, "add|change"), Level.OPERATE).filter(
            containing(request.GET.get("term", "").strip()[:100], "name")
        )
        found = rows.order_by("name").values_list("pk", "name")[:MAX_SUGGESTIONS]
        return JsonResponse({"results": [{"id": pk, "text": name} for pk, name in found]})

    @ui.button("Disable", when=lambda token: token.enable, danger=True)
    def disable(self, request: HttpRequest, token: Token) -> str:
        tokens.set_enabled(token, False)
        return f"{token} is disabled: its next call is refused."

    @ui.button("Enable", when=lambda token: not token.enable)
    def enable(self, request: HttpRequest, token: Token) -> str:
        tokens.set_enabled(token, True)
        return f"{token} is enabled."

    @ui.button("Reset secret", permission="reset", confirm="The present secret stops working at once. Reset it?")
    def reset(self, request: HttpRequest, token: Token) -> HttpResponseBase:
        return self._show_secret(request, tokens.reset(token), token)

    @admin.action(description="Disable the selected tokens", permissions=["change"])
    def disable_selected(self, request: HttpRequest, selected: QuerySet[Token]) -> None:
        selected = selected.filter(pk__in=self.permitted(request, "change"))
        for token in selected:
            tokens.set_enabled(token, False)
        messages.success(request, f"Disabled: {len(selected)}.")

    def _granting(self, request: HttpRequest, permission: str) -> Scope:
        """What the person can hand on."""
        person = ui.principal_of(request)
        return Scope.everything(person.actor) if self.holds(request, permission) else person.scope

    def _grants_page(
        self, request: HttpRequest, form: GrantsForm, done: Any, title: str, token: Any, submit: str, template: str
    ) -> Outcome:
        local_nodes = Node.restrict(form.scope, Level.SHELL).filter(kind=Kind.LOCAL).select_related("project")[:5]
        return self.form_page(
            request, form, done, title, token, submit=submit, template=template, local_nodes=local_nodes
        )

    def _show_secret(self, request: HttpRequest, secret: str, token: Token) -> HttpResponseBase:
        for warning in effective_access.warnings(token):
            messages.warning(request, warning)
        snippets = clients.configurations(public_url(request), secret, token.tools)
        return self.show_secret(request, secret, f"The secret of {token}", token, snippets)
