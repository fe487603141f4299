from django.apps import AppConfig


class DispatchConfig(AppConfig):
    name = "stardust_mcp.dispatch"

    def ready(self) -> None:
        from stardust_mcp.dispatch import registry

        registry.load()
