"""The rules for an edit that rests on a role: it stays inside one project."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.core.exceptions import ValidationError

from stardust_mcp.access.resource import Resource
from stardust_mcp.access.scope import MANAGE, Scope


def for_member(form_class: Any, scope: Scope, check: Callable[[Any], None] = lambda form: None) -> Any:
    class MemberForm(form_class):  # type: ignore[misc]
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs)
            self.projects_before = self.instance.project_ids if self.instance.pk else None
            for name, field in self.fields.items():
                _narrow_choices(field, scope, self.initial.get(name) if self.instance.pk else None)
            if project := self.fields.get("project"):
                project.required, project.help_text = True, ""

        def _post_clean(self) -> None:
            super()._post_clean()
            try:
                if not self.errors:
                    _require_one_project(self, scope)
                    check(self)
            except ValidationError as error:
                self.add_error(None, error)

    return MemberForm


def _narrow_choices(field: forms.Field, scope: Scope, present: object) -> None:
    rows: Any = getattr(field, "queryset", None)
    if isinstance(field, forms.ModelChoiceField) and issubclass(rows.model, Resource):
        kept = present if isinstance(present, list) else [present]
        field.queryset = rows & (rows.model.restrict(scope, MANAGE) | rows.filter(pk__in=kept))


def _require_one_project(form: Any, scope: Scope) -> None:
    projects = form.instance.project_ids
    if form.projects_before is None and not projects <= scope.project_ids(MANAGE):
        raise ValidationError("You can add this only to a project in which you are an admin.")
    if form.projects_before not in (None, projects):
        raise ValidationError("Moving this to another project needs a platform-wide permission.")
    for name in form.changed_data:
        if isinstance(chosen := form.cleaned_data.get(name), Resource) and chosen.project_ids != projects:
            raise ValidationError({name: f"{chosen} is in another project. That needs a platform-wide permission."})
