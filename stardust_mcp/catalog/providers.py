from typing import Any

from stardust_mcp.access.providers import Provider
from stardust_mcp.catalog.models import App
from stardust_mcp.core.times import iso


def _describe_app(app: App) -> dict[str, Any]:
    return {
        "id": app.pk,
        "project_id": app.project_id,
        "name": app.name,
        "display_name": app.display_name,
        "category": app.category,
        "enable": app.enable,
        "version": app.version,
        "commands": list(app.commands),
        "remark": app.remark,
        "create_time": iso(app.create_time),
    }


PROVIDERS = [Provider(App, ("name", "display_name"), _describe_app)]
