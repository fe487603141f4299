from typing import Any

from django import forms

from stardust_mcp.configs.entries import Entry
from stardust_mcp.configs.previews import Edit
from stardust_mcp.configs.redaction import ConfigRedactor
from stardust_mcp.core.masking import is_sensitive_name


class EntryForm(forms.Form):
    """A value that cannot be shown whole is write-only: it never goes to the browser, and an empty field keeps it."""

    key = forms.CharField(help_text="The name of the environment variable.")
    scope = forms.CharField(required=False, help_text="Empty: for every scope that has no value of its own.")
    value = forms.CharField(
        required=False,
        strip=False,
        widget=forms.Textarea({"rows": 4, "spellcheck": "false", "autocomplete": "off"}),
    )
    secret = forms.BooleanField(
        required=False, help_text="Never shown again. A key with a name such as DB_PASSWORD is secret anyway."
    )
    comment = forms.CharField(required=False)
    publish = forms.BooleanField(required=False, label="Publish now", help_text="With all else that is staged.")

    def __init__(self, data: Any, entry: Entry | None, redactor: ConfigRedactor) -> None:
        super().__init__(data)
        self._adds, self._redactor = entry is None, redactor
        if entry is None:
            return
        shown = redactor.show(entry)
        self.initial = {"key": entry.key, "scope": entry.scope, "secret": shown.secret, "comment": shown.comment}
        self.fields["key"].disabled = self.fields["scope"].disabled = True
        if shown.value == entry.value:
            self.initial["value"] = _with_plain_newlines(entry.value)
        else:
            self.fields["value"].widget.attrs["placeholder"] = "Hidden. Leave this empty to keep it."

    def clean_value(self) -> str:
        return _with_plain_newlines(self.cleaned_data["value"])

    def typed_secrets(self) -> list[str]:
        key, value = self["key"].value() or "", self["value"].value() or ""
        is_marked = self["secret"].value() or self.initial.get("secret") or is_sensitive_name(key)
        return ["value"] if self._redactor.show(Entry("", key, value, bool(is_marked))).value != value != "" else []

    def as_edit(self) -> Edit:
        """Only what was changed, so that a value that a browser cannot hold exactly survives a new comment."""
        typed = self.cleaned_data
        changed: dict[str, Any] = {name: typed[name] for name in ("secret", "comment") if name in self.changed_data}
        if self._adds or typed["value"] != self.initial.get("value", ""):
            changed["value"] = typed["value"]
        return Edit(key=typed["key"], scope=typed["scope"], **changed)


def _with_plain_newlines(text: str) -> str:
    """Browsers send every line break as CRLF."""
    return text.replace("\r\n", "\n").replace("\r", "\n")
