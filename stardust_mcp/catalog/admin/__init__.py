from stardust_mcp.catalog.admin import apps, instances, services

__all__ = ["apps", "instances", "services"]
