from importlib import import_module

from django.apps import AppConfig


class AuditConfig(AppConfig):
    name = "stardust_mcp.audit"

    def ready(self) -> None:
        import_module("stardust_mcp.audit.people")
