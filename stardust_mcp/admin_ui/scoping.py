"""Narrows a model's admin to what the person may see: its lists, pages, filters, choices and deletions."""

from collections.abc import Mapping
from typing import Any

from django.contrib import admin
from django.contrib.admin.utils import get_fields_from_path
from django.db.models import QuerySet
from django.http import HttpRequest

from stardust_mcp.access.scope import MANAGE, Level, Scope
from stardust_mcp.admin_ui import rights
from stardust_mcp.admin_ui.member_forms import for_member
from stardust_mcp.audit.people import record_refused_page

READ_BY_MEMBERS: Mapping[str, int] = {"view": Level.READ}
CHANGED_BY_ADMINS: Mapping[str, int] = {"view": Level.READ, "change": MANAGE}
MANAGED_BY_ADMINS: Mapping[str, int] = {"view": Level.READ, "add": MANAGE, "change": MANAGE, "delete": MANAGE}


class Scoped(admin.ModelAdmin[Any]):
    """A subclass's `get_queryset` starts from `super()`."""

    member_levels: Mapping[str, int] = {}  # the level at which a role may view, add, change or delete. Else none may

    def restrict(self, scope: Scope, level: int) -> QuerySet[Any]:
        rows: QuerySet[Any] = self.model.restrict(scope, level)
        return rows

    def platform_fields(self, row: Any) -> tuple[str, ...]:
        """Those that only a Django permission lets someone change."""
        return ()

    def check_member_edit(self, form: Any) -> None:
        """Raises ValidationError for an edit that only a Django permission allows."""

    def holds(self, request: HttpRequest, permission: str) -> bool:
        """`permission` is view, add, change or delete on this model, or app_label.codename; a|b is either."""
        names = ("view|change" if permission == "view" else permission).split("|")
        app, model = self.opts.app_label, self.opts.model_name
        return any(rights.holds(request, name if "." in name else f"{app}.{name}_{model}") for name in names)

    def permits(self, request: HttpRequest, permission: str, row: Any = None, level: int | None = None) -> bool:
        """By the permission, or by a role of `level` on the row or, without one, in any project."""
        if self.holds(request, permission):
            return True
        level, scope = level or self.member_levels.get(permission), rights.principal_of(request).scope
        if level is None or scope.highest < level:
            return False
        if row is None:
            return True
        answers: dict[object, bool] = vars(request).setdefault("permitted_rows", {})
        if (key := (self, level, row.pk)) not in answers:
            answers[key] = self.restrict(scope, level).filter(pk=row.pk).exists()
        return answers[key]

    def permitted(self, request: HttpRequest, permission: str) -> QuerySet[Any]:
        """The rows for which `permits` holds."""
        rows = super().get_queryset(request)
        if self.holds(request, permission):
            return rows
        level = self.member_levels.get(permission)
        return rows & self.restrict(rights.principal_of(request).scope, level) if level else rows.none()

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        # Some pages have a permission of their own, which then opens any row to them.
        own = vars(request).get("page_permissions", {}).get(self)
        return self.permitted(request, own if own and self.holds(request, own) else "view")

    def get_object(self, request: HttpRequest, object_id: str, from_field: str | None = None) -> Any:
        row = super().get_object(request, object_id, from_field)
        is_id = object_id.isascii() and object_id.isdecimal() and len(object_id) < 19
        if row is None and is_id and self.model._default_manager.filter(pk=object_id).exists():
            record_refused_page(request)
        return row

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.permits(request, "view", obj)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return self.permits(request, "add")

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.permits(request, "change", obj)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.permits(request, "delete", obj)

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.admin_site.has_permission(request)  # each model's own permissions then decide

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        fields = super().get_readonly_fields(request, obj)
        return fields if self.holds(request, "change" if obj else "add") else (*fields, *self.platform_fields(obj))

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        form = super().get_form(request, obj, change=change, **kwargs)
        if self.holds(request, "change" if obj else "add") or not self.member_levels:
            return form
        return for_member(form, rights.principal_of(request).scope, self.check_member_edit)

    def get_list_filter(self, request: HttpRequest) -> Any:
        return [
            (each, _VisibleRowsFilter)
            if isinstance(each, str) and get_fields_from_path(self.model, each)[-1].is_relation
            else each
            for each in self.list_filter
        ]

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        listed, counts, lacking, protected = super().get_deleted_objects(objs, request)
        if not self.holds(request, "delete"):  # only their kinds, since they may be another project's
            protected = sorted({str(each).partition(":")[0] for each in protected})
        return listed, counts, lacking, protected


class _VisibleRowsFilter(admin.RelatedFieldListFilter):
    def field_choices(self, field: Any, request: HttpRequest, model_admin: Any) -> Any:
        if model_admin.holds(request, "view"):
            return super().field_choices(field, request, model_admin)
        visible = model_admin.admin_site.get_model_admin(field.related_model).permitted(request, "view")
        return [(row.pk, str(row)) for row in visible]

    def has_output(self) -> bool:
        return bool(self.used_parameters) or super().has_output()  # Django would drop the filter with its list
