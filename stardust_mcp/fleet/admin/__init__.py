"""The admin's pages for projects, nodes and commands."""

from stardust_mcp.fleet.admin import commands, nodes, projects

__all__ = ["commands", "nodes", "projects"]
