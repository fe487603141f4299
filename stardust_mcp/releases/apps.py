from importlib import import_module

from django.apps import AppConfig


class ReleasesConfig(AppConfig):
    name = "stardust_mcp.releases"

    def ready(self) -> None:
        import_module("stardust_mcp.releases.signals")
