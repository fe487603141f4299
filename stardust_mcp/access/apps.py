from importlib import import_module

from django.apps import AppConfig


class AccessConfig(AppConfig):
    name = "stardust_mcp.access"

    def ready(self) -> None:
        import_module("stardust_mcp.access.signals")
