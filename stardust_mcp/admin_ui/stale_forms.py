"""Refuses a form whose row was changed after it was opened, since saving it would silently undo that change.

The form carries a digest of each value that it can write. What the platform updates by itself is on no form.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from django.contrib import admin
from django.contrib.admin.utils import display_for_field
from django.core import signing
from django.core.exceptions import ValidationError
from django.db import models
from django.http import HttpRequest
from django.utils.crypto import salted_hmac
from django.utils.html import format_html_join
from django.utils.text import capfirst

from stardust_mcp.admin_ui import html
from stardust_mcp.core.fields import EncryptedTextField
from stardust_mcp.core.masking import MASK
from stardust_mcp.core.text import visible

FIELD = "_opened_with"

Field = models.Field[Any, Any]


@dataclass(frozen=True)
class _Part:
    """One field of the row, or one row of an inline."""

    key: str
    label: str
    values: dict[Field, Any]
    row: models.Model
    is_inline: bool = False

    @property
    def digest(self) -> str:
        return salted_hmac(f"{FIELD} {self.key}", repr(list(self.values.values())), algorithm="sha256").hexdigest()[:16]

    def shown(self) -> str:
        pairs = [(capfirst(field.verbose_name), _shown(self.row, field, value)) for field, value in self.values.items()]
        return format_html_join(", ", "{}: {}" if self.is_inline else "{1}", pairs)


class RefusesStaleForms(admin.ModelAdmin[Any]):
    watched_fields: tuple[str, ...] = ()  # beside the form's: those that its page shows, and a button changes

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        form = super().get_form(request, obj, change=change, **kwargs)
        if not (change and self.has_change_permission(request, obj)):
            return form
        if request.method == "POST" and not obj._state.adding:  # nobody else writes between the check and the save
            obj.refresh_from_db(from_queryset=self.model._base_manager.select_for_update(no_key=True))
        parts, sent = list(self._parts(request, obj, form)), request.POST.get(FIELD)
        changes = _changes(sent, parts) if sent else []  # a script sends only the fields
        vars(request)["stale_form"] = {
            "opened_with": sent or _signer().sign_object({each.key: [each.label, each.digest] for each in parts}),
            "changed_meanwhile": changes and html.table((), changes),
        }
        return _refusing(form) if changes else form

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        return super().render_change_form(request, context | vars(request).get("stale_form", {}), *args, **kwargs)

    def _parts(self, request: HttpRequest, row: models.Model, form: Any) -> Iterator[_Part]:
        for field, value in _values(row, [*_written_by(form), *self.watched_fields]).items():
            yield _Part(f"{row.pk} {field.name}", capfirst(str(field.verbose_name)), {field: value}, row)
        for formset, inline in self.get_formsets_with_inlines(request, row):
            for child in inline.get_queryset(request).filter(**{formset.fk.name: row}):
                label = f"{capfirst(inline.verbose_name)} {child}"
                values = _values(child, _written_by(formset.form))
                yield _Part(f"{inline.opts.label} {child.pk}", label, values, child, is_inline=True)


def _signer() -> signing.Signer:
    return signing.Signer(salt=FIELD)


def _written_by(form: Any) -> list[str]:
    return [name for name, field in form.base_fields.items() if not field.disabled]


def _values(row: models.Model, names: Iterable[str]) -> dict[Field, Any]:
    fields = {field.name: field for field in (*row._meta.concrete_fields, *row._meta.many_to_many)}
    values = {fields[name]: fields[name].value_from_object(row) for name in names if name in fields}
    return {field: sorted(map(str, value)) if field.many_to_many else value for field, value in values.items()}


def _changes(sent: str, parts: list[_Part]) -> list[tuple[str, str]]:
    try:
        opened = _signer().unsign_object(sent)
    except signing.BadSignature:
        return [("The form", "is damaged, so what it showed is unknown")]
    changes = []
    for part in parts:
        _, digest = opened.pop(part.key, (None, None))
        if digest != part.digest:
            changes.append((visible(part.label), "added" if part.is_inline and not digest else part.shown()))
    return changes + [(visible(label), "removed") for label, _ in opened.values()]


def _shown(row: models.Model, field: Field, value: Any) -> str:
    if isinstance(field, EncryptedTextField):
        return MASK
    if isinstance(field, models.ForeignKey):
        return html.link(getattr(row, field.name))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return visible(", ".join(value) if isinstance(value, list) else str(display_for_field(value, field, ""))) or "-"


def _refusing(form_class: Any) -> Any:
    class StaleForm(form_class):  # type: ignore[misc]
        def clean(self) -> None:
            raise ValidationError("Nothing was saved: this was changed after you opened it.")

    return StaleForm
