from stardust_mcp.configs.admin import configurations, versions

__all__ = ["configurations", "versions"]
