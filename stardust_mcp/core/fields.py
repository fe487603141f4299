"""Model fields."""

import json
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.db import models
from unfold.widgets import UnfoldAdminTextareaWidget

from stardust_mcp.core.crypto import decrypt, encrypt
from stardust_mcp.core.text import storable


class EncryptedTextField(models.TextField[str, str]):
    """Plain in Python, encrypted in the database. It cannot be searched."""

    def from_db_value(self, value: str, *_: object) -> str:
        return value and decrypt(value)

    def get_prep_value(self, value: Any) -> Any:
        return value and encrypt(value)


def json_property(field: str) -> Any:
    """The value of a text field that holds JSON, for one that is encrypted. Each read gives a new copy."""

    def read(row: models.Model) -> Any:
        return json.loads(getattr(row, field) or "{}")

    def write(row: models.Model, value: Any) -> None:
        setattr(row, field, json.dumps(value, sort_keys=True) if value else "")

    return property(read, write)


class LinesFormField(forms.CharField):
    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def has_changed(self, initial: Any, data: Any) -> bool:
        return _split(self.prepare_value(initial) or "") != _split(data or "")


class LinesField(models.Field[list[str], list[str]]):
    """A list of short strings, stored between newlines so that every database can search it.

    `field__contains=LinesField.item(x)` finds the rows that hold exactly x.
    """

    @staticmethod
    def item(text: str) -> str:
        return f"\n{text}\n"

    def get_internal_type(self) -> str:
        return "TextField"

    def from_db_value(self, value: str | None, *_: object) -> list[str]:
        return _split(value or "")

    def to_python(self, value: Any) -> list[str]:
        if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
            value = "\n".join(value)
        if not isinstance(value, str):
            raise ValidationError("Expected a list of text items.")
        return _split(value)

    def get_prep_value(self, value: Any) -> Any:
        return value if isinstance(value, str) else self.item("\n".join(value)) if value else ""

    def value_to_string(self, obj: models.Model) -> str:
        return "\n".join(self.value_from_object(obj))

    def formfield(self, *args: Any, **kwargs: Any) -> Any:
        widget = UnfoldAdminTextareaWidget(attrs={"rows": 2, "placeholder": "One on each line"})
        return super().formfield(**{"form_class": LinesFormField, "widget": widget, **kwargs})


def _split(text: str) -> list[str]:
    return list(dict.fromkeys(line.strip() for line in text.split("\n") if line.strip()))


def validate_text_map(value: object) -> None:
    if not isinstance(value, dict) or not all(key and isinstance(text, str) and text for key, text in value.items()):
        raise ValidationError('Expected names with a command each, such as {"name": "command"}.')
    if any(storable(text) != text for pair in value.items() for text in pair):
        raise ValidationError("It holds a NUL or half a character.")
