from typing import Any

from django.http import HttpRequest

from stardust_mcp.admin_ui import ui
from stardust_mcp.catalog.admin.services import provider_table
from stardust_mcp.catalog.models import App, Instance
from stardust_mcp.catalog.panels import Panel

MAX_ROWS = 20


def _instances(request: HttpRequest, app: App) -> dict[str, Any]:
    online = app.instances.filter(Instance.unexpired()).select_related("node").order_by("client")
    rows = (
        (ui.link(each), each.version or None, each.ip, ui.link(each.node), each.process_id, ui.ago(each.update_time))
        for each in online[:MAX_ROWS]
    )
    table = ui.table(("Client", "Version", "Address", "Node", "Process", "Last seen"), rows, "None is online.")
    total = online.count()
    return {"table": table, "total": total, "cut": total > MAX_ROWS, "listing": "admin:catalog_instance_changelist"}


def _providers(request: HttpRequest, app: App) -> dict[str, Any]:
    providers, total = app.serviceproviders.all(), app.serviceproviders.count()
    table = provider_table(providers, "It provides none.", limit=MAX_ROWS)
    return {
        "table": table,
        "total": total,
        "cut": total > MAX_ROWS,
        "listing": "admin:catalog_serviceprovider_changelist",
    }


PANELS = [
    Panel("Instances", "catalog/rows.html", _instances, "catalog.view_instance"),
    Panel("Services", "catalog/rows.html", _providers, "catalog.view_serviceprovider"),
]
