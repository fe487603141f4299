from stardust_mcp.catalog.models.apps import App, AppSecret
from stardust_mcp.catalog.models.instances import Instance, InstanceCommand
from stardust_mcp.catalog.models.services import Service, ServiceProvider

__all__ = ["App", "AppSecret", "Instance", "InstanceCommand", "Service", "ServiceProvider"]
