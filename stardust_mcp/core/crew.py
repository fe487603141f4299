"""The name of 0.1, for the `duties` modules of extra apps. New code imports `stardust_mcp.worker.pool`."""

from stardust_mcp.worker.pool import LeasedTaskPool as Crew

__all__ = ["Crew"]
