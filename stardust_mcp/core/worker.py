"""The names of 0.1, for the `duties` modules of extra apps. New code imports `stardust_mcp.worker.scheduler`."""

from stardust_mcp.worker.scheduler import periodic as chore
from stardust_mcp.worker.scheduler import task as duty

__all__ = ["chore", "duty"]
