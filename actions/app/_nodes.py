"""Where an app runs, and where it logs."""

from stardust_mcp.releases.public import LogsOnNode, install_logs, installs_of, nodes_of
from stardust_mcp.sdk import App, Node


def nodes_running(app: App) -> list[Node]:
    """The enabled nodes with an install of the app, by id. It fails if there is none."""
    return sorted({install.node for install in installs_of(app)}, key=lambda node: node.pk)


def logs_of(app: App) -> LogsOnNode:
    """The result needs no database, and so may be called in a thread."""
    return install_logs(installs_of(app))


def nodes_of_apps(apps: list[App]) -> list[Node]:
    """Every node with an install of one of the apps."""
    return list(dict.fromkeys(node for app in apps for node in nodes_of(app).order_by("pk")))
