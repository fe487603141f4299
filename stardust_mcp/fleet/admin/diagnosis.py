"""Diagnosing a node, checking a connection from it and comparing nodes, with the actions that agents use."""

from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponseBase

from stardust_mcp.admin_ui import ui
from stardust_mcp.admin_ui.bases import Outcome
from stardust_mcp.core.text import visible
from stardust_mcp.fleet.models import Node, Project
from stardust_mcp.remote.listings import LISTINGS

_DIFF_BYTES = 256 << 10


class CheckForm(forms.Form):
    url = forms.CharField(label="URL", required=False, help_text="http:// or https://. One GET is sent.")
    host = forms.CharField(required=False, help_text="With a port, instead of a URL: only the connection is tried.")
    port = forms.IntegerField(required=False)


class CompareForm(forms.Form):
    tag = forms.CharField(required=False, help_text="The nodes with this tag.")
    project = forms.ModelChoiceField(Project.objects.none(), required=False, help_text="Or those of a project.")
    path = forms.CharField(required=False, help_text="The file to compare.")
    what = forms.ChoiceField(label="Or", required=False, choices=[("", "-"), *((name, name) for name in LISTINGS)])

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request.POST if request.method == "POST" else None)
        field: Any = self.fields["project"]
        field.queryset = ui.visible_rows(request, Project).order_by("name")


class DiagnosisPages(ui.ModelAdmin):
    @ui.button("Diagnose", action="node_diagnose", when=lambda node: node.enable)
    def diagnose(self, request: HttpRequest, node: Node) -> HttpResponseBase:
        report = ui.run_action(request, "node_diagnose", {"node_id": node.pk})
        rows = [(ui.badge(finding["severity"]), visible(finding["summary"])) for finding in report["findings"]]
        findings = ui.table(("Severity", "Finding"), rows, "Nothing wrong was found.")
        return self.render(
            request, "fleet/diagnosis.html", f"Diagnosis of {node}", node, findings=findings, report=report
        )

    @ui.page("Check a URL or port", action="node_check", on_row=True, route="check", when=lambda node: node.enable)
    def check_from(self, request: HttpRequest, node: Node) -> Outcome:
        form, title = CheckForm(request.POST if request.method == "POST" else None), f"Check from {node}"

        def run() -> HttpResponseBase:
            report = ui.run_action(request, "node_check", {"node_id": node.pk, **_filled(form.cleaned_data)})
            return self.render(request, "fleet/check.html", title, node, report=report)

        return self.form_page(request, form, run, title, node, submit="Check")

    @ui.page("Compare", action="node_compare")
    def compare(self, request: HttpRequest) -> Outcome:
        form = CompareForm(request)

        def run() -> HttpResponseBase:
            params = _filled(form.cleaned_data)
            if project := params.pop("project", None):
                params["project_id"] = project.pk
            report = ui.run_action(request, "node_compare", params | {"max_bytes": _DIFF_BYTES})
            names = {node["node_id"]: node["node_name"] for node in report["nodes"]}
            groups = [group | {"names": [names[pk] for pk in group["node_ids"]]} for group in report["groups"]]
            title = f"Comparison of {params.get('path') or params['what']}"
            return self.render(request, "fleet/comparison.html", title, report=report, groups=groups)

        return self.form_page(request, form, run, "Compare nodes", submit="Compare")


def _filled(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in ("", None)}
