from typing import Any

from django.http import HttpRequest

from stardust_mcp.catalog.models import App
from stardust_mcp.catalog.panels import Panel
from stardust_mcp.configs import published


def _config(request: HttpRequest, app: App) -> dict[str, Any]:
    version = published.latest(app)
    return {"version": version, "keys": len(version.config.entries), "staged": len(published.staged_on(version))}


PANELS = [Panel("Config", "configs/panel.html", _config, "configs.view_configuration")]
