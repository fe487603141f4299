from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.utils.html import escape
from unfold.widgets import UnfoldAdminTextareaWidget

from stardust_mcp.fleet.models import Node
from stardust_mcp.inventory import inventory_file
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.runbooks import params, targets
from stardust_mcp.runbooks.models import SCRIPTS, Runbook, check_run_on, clean_script
from stardust_mcp.runbooks.revisions import params_as_yaml

_EXAMPLE = "area: {type: string, enum: [pages, images]}\ndays: {type: integer, minimum: 1, default: 7}"


def _code_area(rows: int, **attributes: str) -> forms.Widget:
    look = {"rows": rows, "spellcheck": "false", "style": "font-family: ui-monospace, monospace"}
    widget: forms.Widget = UnfoldAdminTextareaWidget(attrs=look | attributes)
    return widget


class ScriptField(forms.CharField):
    def to_python(self, value: Any) -> str:
        return clean_script(super().to_python(value) or "")


class ParamsField(forms.CharField):
    """YAML, as in an inventory."""

    def prepare_value(self, value: Any) -> Any:
        return params_as_yaml(value) if isinstance(value, dict) else value

    def to_python(self, value: Any) -> Any:
        try:
            return params.parse(inventory_file.parse((value or "").encode(), "This field"))
        except Failed as failure:
            raise ValidationError(failure.message) from None


class RunbookForm(forms.ModelForm[Runbook]):
    params = ParamsField(
        label="Parameters",
        required=False,
        widget=_code_area(8, placeholder=_EXAMPLE),
        help_text="A JSON Schema for each, in YAML. A string needs an enum or a pattern. secret: true hides a value.",
    )

    class Meta:
        field_classes = dict.fromkeys(SCRIPTS, ScriptField)
        widgets = {name: _code_area(10 if name == "script" else 4) for name in SCRIPTS}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        own = [node for node in self.initial.get("nodes", ()) if isinstance(node, Node)]
        self.initial = {
            **self.initial,
            "nodes": [each.pk for each in own if each.project_id == self.instance.project_id],
        }

    def clean(self) -> None:
        given = self.cleaned_data
        if given.keys() >= {"project", "tag", "nodes", "app"}:
            check_run_on(given["project"], given["tag"], given["nodes"], given["app"])

    def _post_clean(self) -> None:
        if "params" not in self.errors:  # or each use of a parameter would be reported as well
            super()._post_clean()  # type: ignore[misc]


class RunForm(forms.Form):
    """It only collects the values. The action checks them, as it does an agent's."""

    def __init__(self, runbook: Runbook, *args: Any) -> None:
        super().__init__(*args)
        for name, schema in params.schemas_of(runbook.params).items():
            self.fields[name] = _field_for(name, schema)
        self.fields["node_ids"] = forms.ModelMultipleChoiceField(
            targets.candidates(runbook).filter(enable=True).order_by("name"),
            label="Nodes",
            required=False,
            help_text="Empty: all of them.",
        )
        self.fields["dry_run"] = forms.BooleanField(
            required=False, initial=True, help_text="Only show where it would run, and its preview."
        )

    def arguments(self) -> dict[str, Any]:
        given = self.cleaned_data | {"node_ids": [node.pk for node in self.cleaned_data["node_ids"]] or None}
        return {name: value for name, value in given.items() if value is not None}


def _field_for(name: str, schema: dict[str, Any]) -> forms.Field:
    pattern = f"Must match {schema['pattern']}" if "pattern" in schema else ""
    # Django takes a help text for HTML.
    help_text = escape(f"{schema.get('description', '')} {pattern}".strip())
    common: dict[str, Any] = {"label": name, "help_text": help_text, "initial": schema.get("default")}
    if schema["type"] == "boolean":
        return forms.BooleanField(required=False, **common)
    if "enum" in schema:
        choices = [(each, each) for each in schema["enum"]]
        return forms.ChoiceField(choices=choices, required=False, **common)
    widget = forms.PasswordInput({"autocomplete": "off"}) if schema.get("writeOnly") else forms.TextInput
    return forms.CharField(required=schema.get("default") != "", strip=False, widget=widget, **common)
