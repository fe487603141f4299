"""Records what people add, change and delete through the admin's forms."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db import models
from django.http import HttpRequest

from stardust_mcp.audit.recorder import record_change
from stardust_mcp.core.actor import Actor
from stardust_mcp.core.fields import EncryptedTextField
from stardust_mcp.core.masking import MASK


class Recording(admin.ModelAdmin[Any]):
    records_changes = True  # False where the model's signals or the operation behind `save_model` record them
    secret_fields: tuple[str, ...] = ()  # beside encrypted fields and passwords, which are never recorded

    def construct_change_message(self, request: HttpRequest, form: Any, formsets: Any, add: bool = False) -> Any:
        details = self._new_values(form)
        for formset in formsets or ():
            if changed := [self._inline_change(formset, each) for each in formset.forms if each.has_changed()]:
                details[str(formset.model._meta.verbose_name_plural)] = changed
        vars(request)["changed_values"] = details
        return super().construct_change_message(request, form, formsets, add)

    def log_addition(self, request: HttpRequest, obj: Any, message: Any) -> Any:
        self._announce(request, obj, "create")
        return super().log_addition(request, obj, message)

    def log_change(self, request: HttpRequest, obj: Any, message: Any) -> Any:
        if message:
            self._announce(request, obj, "change")
        return super().log_change(request, obj, message)

    def log_deletions(self, request: HttpRequest, queryset: Any) -> Any:
        for row in queryset:
            self._announce(request, row, "delete")
        return super().log_deletions(request, queryset)

    def _announce(self, request: HttpRequest, row: models.Model, verb: str) -> None:
        if self.records_changes:
            record_change(
                actor=Actor.of_request(request),
                action=f"{row._meta.model_name}_{verb}",
                details={"name": str(row)} | vars(request).pop("changed_values", {}),
                rows=[row],
            )

    def _inline_change(self, formset: Any, form: forms.ModelForm[Any]) -> dict[str, Any]:
        return {"name": str(form.instance)} | (
            {"deleted": True} if form in formset.deleted_forms else self._new_values(form)
        )

    def _new_values(self, form: Any) -> dict[str, Any]:
        model_fields = form._meta.model._meta.fields if isinstance(form, forms.ModelForm) else ()
        secret = {*self.secret_fields, *(each.name for each in model_fields if isinstance(each, EncryptedTextField))}
        shown = {name for name, field in form.fields.items() if not isinstance(field.widget, forms.PasswordInput)}
        return {
            name: _plain(form.cleaned_data.get(name)) if name in shown - secret else MASK for name in form.changed_data
        }


def _plain(value: object) -> object:
    return [str(row) for row in value] if isinstance(value, models.QuerySet) else value
