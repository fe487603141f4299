from stardust_mcp.monitor.admin import alarms, traces

__all__ = ["alarms", "traces"]
