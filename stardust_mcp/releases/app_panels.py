"""Where an app is installed, on its admin page."""

from typing import Any

from django.http import HttpRequest

from stardust_mcp.admin_ui import ui
from stardust_mcp.catalog.models import App
from stardust_mcp.catalog.panels import Panel
from stardust_mcp.releases import installs
from stardust_mcp.releases.admin.components import state_badge


def _installs(_request: HttpRequest, app: App) -> dict[str, Any]:
    return {
        "headings": ["Deploy set", "Node", "State", "Version", "Config"],
        "rows": [
            (ui.link(each.deploy), ui.link(each.node), state_badge(each), each.version, each.config_version or None)
            for each in installs.loaded().filter(deploy__app=app)
        ],
        "empty": "No deploy set installs it anywhere.",
    }


PANELS = [Panel("Installs", "ui/table.html", _installs, permission="releases.view_deployset")]
