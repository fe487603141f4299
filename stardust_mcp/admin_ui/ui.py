"""What every domain's admin pages are made of."""

from stardust_mcp.admin_ui.bases import Inline, ModelAdmin, ReadOnlyAdmin, SingleRowAdmin
from stardust_mcp.admin_ui.calls import run_action
from stardust_mcp.admin_ui.html import ago, badge, code, copyable, diff, link, output, pre, table, visible_rows
from stardust_mcp.admin_ui.rights import allows, principal_of
from stardust_mcp.admin_ui.scoping import CHANGED_BY_ADMINS, MANAGED_BY_ADMINS, READ_BY_MEMBERS
from stardust_mcp.admin_ui.views import button, page

__all__ = [
    "CHANGED_BY_ADMINS",
    "MANAGED_BY_ADMINS",
    "READ_BY_MEMBERS",
    "Inline",
    "ModelAdmin",
    "ReadOnlyAdmin",
    "SingleRowAdmin",
    "ago",
    "allows",
    "badge",
    "button",
    "code",
    "copyable",
    "diff",
    "link",
    "output",
    "page",
    "pre",
    "principal_of",
    "run_action",
    "table",
    "visible_rows",
]
