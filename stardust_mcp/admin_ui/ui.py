"""What every domain's admin pages are made of."""

from stardust_mcp.admin_ui.bases import ModelAdmin, ReadOnlyAdmin, ReadOnlyInline, SingleRowAdmin
from stardust_mcp.admin_ui.html import ago, badge, code, copyable, link, pre, table
from stardust_mcp.admin_ui.views import button, page

__all__ = [
    "ModelAdmin",
    "ReadOnlyAdmin",
    "ReadOnlyInline",
    "SingleRowAdmin",
    "ago",
    "badge",
    "button",
    "code",
    "copyable",
    "link",
    "page",
    "pre",
    "table",
]
