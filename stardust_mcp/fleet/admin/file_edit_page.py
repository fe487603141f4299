"""The form for `file_edit`, on a node's page."""

from typing import Any

from django import forms
from django.http import HttpRequest
from django.shortcuts import redirect
from django.utils.html import escape

from stardust_mcp.admin_ui import ui
from stardust_mcp.admin_ui.bases import Outcome
from stardust_mcp.admin_ui.theme import apply_theme
from stardust_mcp.fleet.models import Node

_TITLE = "Edit a file"
_TEMPLATE = "fleet/edit_file.html"


def _text_area(label: str, help_text: str) -> forms.CharField:
    widget = forms.Textarea(attrs={"rows": 5, "spellcheck": "false"})
    return forms.CharField(label=label, required=False, strip=False, widget=widget, help_text=help_text)


class FileEditForm(forms.Form):
    path = forms.CharField(max_length=1000)
    tag = forms.ChoiceField(label="Nodes", required=False)
    old = _text_area("Replace", "Text that occurs exactly once. Empty: the file is new.")
    new = _text_area("With", "A [MASKED] that is kept from above keeps its value.")

    def __init__(self, node: Node, data: Any) -> None:
        rules = node.writable_rules
        super().__init__(data, initial={"path": rules[0].path if rules else ""})
        self._node = node
        listed = ", ".join(rule.path for rule in rules) or "none"
        help_text = f"Outside the writable paths ({listed}), an edit needs the shell level."
        self.fields["path"].help_text = escape(help_text)  # Django takes a help text as HTML
        tag: Any = self.fields["tag"]
        tag.choices = [("", f"Only {node.name}"), *((each, f"All with the tag {each}") for each in node.tags)]

    def clean(self) -> None:
        if not (self.cleaned_data.get("old") or self.cleaned_data.get("new")):
            raise forms.ValidationError("Give the text to replace, or the text of a new file.")

    def params(self) -> dict[str, Any]:
        data = self.cleaned_data
        old, new = (data[name].replace("\r\n", "\n") for name in ("old", "new"))  # a browser sends CRLF
        nodes = {"tag": data["tag"]} if data["tag"] else {"node_id": self._node.pk}
        return {"path": data["path"], **nodes, **({"edits": [{"old": old, "new": new}]} if old else {"content": new})}


class FileEditPage(ui.ModelAdmin):
    @ui.page(_TITLE, action="file_edit", on_row=True, when=lambda node: node.enable and node.allow_mutations)
    def edit_file(self, request: HttpRequest, node: Node) -> Outcome:
        form = FileEditForm(node, request.POST or None)

        def done() -> Outcome:
            params = form.params() | {"dry_run": "apply" not in request.POST, "timeout": 0}
            result = ui.run_action(request, "file_edit", params)
            if not params["dry_run"]:
                return redirect("admin:releases_job_change", result["job_id"])
            return self.render(request, _TEMPLATE, _TITLE, node, form=apply_theme(form), nodes=result["nodes"])

        return self.form_page(request, form, done, _TITLE, node, template=_TEMPLATE)
