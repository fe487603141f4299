"""What other packages add to an app's admin page. Each lists its own as `PANELS` in its `app_panels` module."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest
from django.template.loader import render_to_string

from stardust_mcp.admin_ui.rights import allows
from stardust_mcp.catalog.models import App
from stardust_mcp.core.discovery import declared_in_apps


@dataclass(frozen=True)
class Panel:
    title: str
    template: str  # rendered inside a titled card, with `app` and what `context` returns
    context: Callable[[HttpRequest, App], dict[str, Any]]
    permission: str  # without it, only the project's members see the panel


def render_panels(request: HttpRequest, app: App) -> list[tuple[str, str]]:
    """Each title with its HTML, the lowest package's first."""
    panels: list[Panel] = declared_in_apps("app_panels", "PANELS")
    return [
        (panel.title, render_to_string(panel.template, {"app": app, **panel.context(request, app)}, request))
        for panel in panels
        if allows(request, app, panel.permission)
    ]
