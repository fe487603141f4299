from stardust_mcp.monitor.admin import alarms, metrics, traces

__all__ = ["alarms", "metrics", "traces"]
