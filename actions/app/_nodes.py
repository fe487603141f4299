"""Where an app runs."""

from stardust_mcp.releases.public import installs_of
from stardust_mcp.sdk import App, Node


def nodes_running(app: App) -> list[Node]:
    """The enabled nodes with an install of the app, by id. It fails if there is none."""
    return sorted({install.node for install in installs_of(app)}, key=lambda node: node.pk)
