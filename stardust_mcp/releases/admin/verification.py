"""The field for a set's `verify`, and a job's verification as its page shows it."""

from typing import Any

import yaml
from django import forms
from django.core.exceptions import ValidationError
from unfold.widgets import UnfoldAdminTextareaWidget

from stardust_mcp.admin_ui import ui
from stardust_mcp.core.text import visible
from stardust_mcp.inventory import inventory_file
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.releases.models import Job
from stardust_mcp.releases.verification import steps

_EXAMPLE = 'seconds: 60\nurls: ["http://127.0.0.1:{port}/cart"]\nmax_error_rate: 5'


class _UnquotedDumper(yaml.SafeDumper):
    """An inventory keeps numbers as text, which need no quotes to be read back as that."""

    yaml_implicit_resolvers: dict[Any, Any] = {}


class VerifyField(forms.Field):
    """YAML, as in an inventory."""

    def __init__(self) -> None:
        look = {"rows": 5, "spellcheck": "false", "style": "font-family: ui-monospace, monospace"}
        super().__init__(
            required=False,
            widget=UnfoldAdminTextareaWidget(attrs=look | {"placeholder": _EXAMPLE}),
            help_text="How a new version is judged by its traffic, in YAML: seconds, urls, max_error_rate, "
            "max_slowdown, min_calls, queries and inconclusive. Empty: by its health check alone.",
        )

    def prepare_value(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return yaml.dump(value, Dumper=_UnquotedDumper, sort_keys=False, allow_unicode=True) if value else ""

    def to_python(self, value: Any) -> Any:
        try:
            return inventory_file.parse((value or "").encode(), "This field") or {}
        except Failed as failure:
            raise ValidationError(failure.message) from None


def shown(job: Job) -> dict[str, Any] | None:
    if (report := steps.report(job)) is None:
        return None
    rows = [
        (f"After the {stage['after']}", check["check"], ui.badge(check["verdict"]), visible(check["message"]))
        for stage in report["stages"]
        for check in stage["checks"]
    ]
    return {
        "verdict": report["verdict"] or ("pending" if job.is_open else "not reached"),
        "figures": ui.table(["When", "Check", "Verdict", "Figures"], rows, "It has not begun."),
    }
