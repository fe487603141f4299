from django.apps import AppConfig


class EndpointConfig(AppConfig):
    name = "stardust_mcp.endpoint"

    def ready(self) -> None:
        from stardust_mcp.dispatch import registry

        registry.load()
