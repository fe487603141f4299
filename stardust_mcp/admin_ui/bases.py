"""The bases of every model's admin."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import unfold.admin
from django import forms
from django.contrib import messages
from django.core.exceptions import BadRequest, PermissionDenied, ValidationError
from django.http import Http404, HttpRequest, HttpResponseBase, HttpResponseNotAllowed
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from django.utils import timezone
from unfold.forms import PaginationInlineFormSet

from stardust_mcp.access.scope import MANAGE, Level
from stardust_mcp.admin_ui import rights
from stardust_mcp.admin_ui.member_forms import for_member
from stardust_mcp.admin_ui.recording import Recording
from stardust_mcp.admin_ui.scoping import Scoped
from stardust_mcp.admin_ui.stale_forms import RefusesStaleForms
from stardust_mcp.admin_ui.theme import apply_theme
from stardust_mcp.admin_ui.typed_secrets import withhold_secrets
from stardust_mcp.admin_ui.views import CustomView
from stardust_mcp.audit.labels import label_of
from stardust_mcp.core.cli import explain
from stardust_mcp.core.secret_values import last_masker
from stardust_mcp.core.text import storable
from stardust_mcp.protocol.failures import ApprovalRequired, Failure

Outcome = str | HttpResponseBase  # a message is shown on the row's page, or on the list


class ModelAdmin(RefusesStaleForms, Scoped, Recording, unfold.admin.ModelAdmin):
    """A template of a subclass's own extends the one named here."""

    change_form_template = "ui/change_form.html"
    change_list_template = "ui/change_list.html"
    list_per_page = 50
    view_on_site = False

    def url(self, name: str, *arguments: object) -> str:
        return reverse(f"admin:{self.opts.app_label}_{self.opts.model_name}_{name}", args=arguments)

    def render(
        self, request: HttpRequest, template: str, title: str, row: Any = None, **context: Any
    ) -> TemplateResponse:
        """`template` extends ui/page.html."""
        frame = {"title": title, "opts": self.opts, "original": row, "back_url": self._home_of(row)}
        request.current_app = self.admin_site.name
        return TemplateResponse(request, template, self.admin_site.each_context(request) | frame | context)

    def form_page(
        self,
        request: HttpRequest,
        form: forms.BaseForm,
        done: Callable[[], Outcome],
        title: str,
        row: Any = None,
        *,
        submit: str = "Save",
        template: str = "ui/form.html",
        **context: Any,
    ) -> Outcome:
        """Calls `done` once the form is valid. If that fails, the form is shown again with what was typed."""
        if request.method == "POST" and form.is_valid():
            try:
                return done()
            except ApprovalRequired:
                raise
            except (Failure, ValidationError) as error:
                form.add_error(None, _wording(error))
        withhold_secrets(form)
        return self.render(request, template, title, row, form=apply_theme(form), submit=submit, **context)

    def show_secret(
        self, request: HttpRequest, secret: str, title: str, row: Any = None, snippets: Mapping[str, str] | None = None
    ) -> TemplateResponse:
        """The reply to the POST that made the secret. `snippets` are texts to paste, by "heading: how to use it"."""
        tabs = [(*heading.partition(": ")[::2], text) for heading, text in (snippets or {}).items()]
        return self.render(request, "ui/secret.html", title, row, secret=secret, snippets=tabs)

    def get_urls(self) -> list[URLPattern]:
        prefix = f"{self.opts.app_label}_{self.opts.model_name}"
        own = [path(view.path, self._guard(view), name=f"{prefix}_{view.name}") for view in self.custom_views]
        return own + super().get_urls()

    @property
    def custom_views(self) -> list[CustomView]:
        members = {name: each for base in reversed(type(self).__mro__) for name, each in vars(base).items()}
        return [
            view for each in members.values() if inspect.isfunction(each) and (view := vars(each).get("custom_view"))
        ]

    def controls(self, request: HttpRequest, row: Any = None) -> list[dict[str, Any]]:
        """The buttons and links that this user gets for the row, or for the list."""
        return [
            {"view": view, "url": self.url(view.name, *([row.pk] if row else []))}
            for view in self.custom_views
            if view.label
            and view.on_row == (row is not None)
            and self.permits(request, view.permission, row, view.level)
            and (view.when is None or view.when(row))
        ]

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> Any:
        _refuse_unstorable(request)
        context: dict[str, Any] = {"controls": self.controls(request), **(extra_context or {})}
        return super().changelist_view(request, context)

    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        return self._catching(request, lambda: super(ModelAdmin, self).changeform_view(request, *args, **kwargs))

    def delete_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        vars(request)["page_permissions"] = {self: "delete"}
        return self._catching(request, lambda: super(ModelAdmin, self).delete_view(request, *args, **kwargs))

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        if row := kwargs.get("obj"):
            context |= {"controls": self.controls(request, row), "audit_label": label_of(row)}
        withhold_secrets(context["adminform"].form)
        return super().render_change_form(request, context, *args, **kwargs)

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        field: Any = super().formfield_for_dbfield(db_field, request, **kwargs)
        if isinstance(field, forms.SplitDateTimeField):
            field.help_text = f"{field.help_text} In {timezone.get_current_timezone_name()}.".strip()
        return field

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> Any:
        return super().get_search_results(request, queryset, storable(search_term))

    def _guard(self, view: CustomView) -> Callable[..., HttpResponseBase]:
        def guarded(request: HttpRequest, object_id: int | None = None, **parameters: Any) -> HttpResponseBase:
            if not self.permits(request, view.permission, None, view.level):
                raise PermissionDenied
            if view.post_only and request.method != "POST":
                return HttpResponseNotAllowed(["POST"])
            _refuse_unstorable(request)
            vars(request)["page_permissions"] = {self: view.permission}
            rows = [self.get_object(request, str(object_id))] if view.on_row else []
            if None in rows:
                raise Http404(f"There is no such {self.opts.verbose_name}.")
            if rows and not self.permits(request, view.permission, rows[0], view.level):
                raise PermissionDenied
            home = self._home_of(*rows)
            outcome = self._catching(request, lambda: getattr(self, view.name)(request, *rows, **parameters), home)
            if not isinstance(outcome, str):
                return outcome
            messages.success(request, outcome)
            return redirect(home)

        def page_of_button(object_id: int | None = None, **_: Any) -> str:
            return self.url("change", object_id) if view.on_row else self.url("changelist")

        vars(guarded)["page_of_button"] = view.post_only and page_of_button
        return self.admin_site.admin_view(guarded)

    def _catching(self, request: HttpRequest, work: Callable[[], Outcome], back_url: str = "") -> Outcome:
        try:
            return work()
        except ApprovalRequired as held:
            messages.warning(request, "Nothing was done yet. This needs an approval, and then runs by itself.")
            return redirect("admin:access_approval_change", held.details["approval_id"])
        except (Failure, ValidationError) as error:
            messages.error(request, _wording(error))
            return redirect(back_url or (request.get_full_path() if request.method == "POST" else self._home_of()))

    def _home_of(self, row: Any = None) -> str:
        return self.url("change", row.pk) if row else self.url("changelist")


class SingleRowAdmin(ModelAdmin):
    """For settings: the model's `load()` gives its one row, whether that is stored yet or not."""

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def get_object(self, request: HttpRequest, object_id: str, from_field: str | None = None) -> Any:
        return self.model.load()

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> Any:
        if not self.has_view_permission(request):
            raise PermissionDenied
        return redirect(self.url("change", 1))

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        return super().render_change_form(request, context | {"show_save_and_continue": False}, *args, **kwargs)


class _ReadOnly:
    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


class ReadOnlyAdmin(_ReadOnly, ModelAdmin):
    """For rows that the product writes. They go when their parent is deleted, and in no other way."""

    actions = None
    row_page: Callable[[HttpRequest, Any], HttpResponseBase] | None = None  # a method, in place of the list of fields

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> Any:
        shows = request.method == "GET" and self.has_view_permission(request)
        if shows and self.row_page and (row := self.get_object(request, object_id)):
            return self.row_page(request, row)
        return super().change_view(request, object_id, *args, **kwargs)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        match = request.resolver_match
        own_page = match is None or (match.url_name or "").startswith(f"{self.opts.app_label}_{self.opts.model_name}_")
        return obj is not None and not own_page


class _OwnRowsFormSet(PaginationInlineFormSet):
    def add_fields(self, form: Any, index: int | None) -> None:
        """Django looks a row's id up in the whole table, which would tell which ids exist."""
        super().add_fields(form, index)
        form.fields[form.instance._meta.pk.name].queryset = self.queryset


class Inline(unfold.admin.TabularInline):
    """Rows that are part of their parent, which a project's members see and its admins edit."""

    formset = _OwnRowsFormSet
    extra = 0
    hide_title = True

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self._permits(request, "view", obj, Level.READ) or self.has_change_permission(request, obj)

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self._permits(request, "add", obj)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self._permits(request, "change", obj)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self._permits(request, "delete", obj)

    def get_formset(self, request: HttpRequest, obj: Any = None, **kwargs: Any) -> Any:
        # Unless every edit that Django would take rests on a permission, the rules for members apply.
        verbs = [verb for verb in ("add", "change") if self._permits(request, verb, obj)]
        if not (verbs and all(rights.holds(request, self._permission(verb)) for verb in verbs)):
            kwargs["form"] = for_member(self.form, rights.principal_of(request).scope)
        return super().get_formset(request, obj, **kwargs)

    def _permits(self, request: HttpRequest, verb: str, parent: Any, level: int = MANAGE) -> bool:
        if parent is None or parent.pk is None:
            return rights.holds(request, self._permission(verb)) or rights.principal_of(request).scope.highest >= level
        return rights.allows(request, parent, self._permission(verb), level)

    def _permission(self, verb: str) -> str:
        return f"{self.opts.app_label}.{verb}_{self.opts.model_name}"


def _wording(error: Exception) -> str:
    return storable(last_masker().text(explain(error)))


def _refuse_unstorable(request: HttpRequest) -> None:
    if any(storable(value) != value for _, values in request.GET.lists() for value in values):
        raise BadRequest("The address holds a NUL character.")
