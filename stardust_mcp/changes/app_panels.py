from typing import Any

from django.http import HttpRequest

from stardust_mcp.admin_ui import ui
from stardust_mcp.catalog.models import App
from stardust_mcp.catalog.panels import Panel
from stardust_mcp.core.text import visible

MAX_ROWS = 5


def _latest(request: HttpRequest, app: App) -> dict[str, Any]:
    changes = app.changes.defer("diff", "undo_json").order_by("-create_time", "-pk")
    rows = (
        (ui.link(each, visible(each.summary[:100])), ui.badge(each.status), each.actor_name, ui.ago(each.create_time))
        for each in changes[:MAX_ROWS]
    )
    table, total = ui.table(("Change", "Status", "Who", "When"), rows, "None is recorded."), changes.count()
    return {"table": table, "total": total, "cut": total > MAX_ROWS, "listing": "admin:changes_change_changelist"}


PANELS = [Panel("Changes", "catalog/rows.html", _latest, "changes.view_change")]
