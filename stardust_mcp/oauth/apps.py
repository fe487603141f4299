from importlib import import_module

from django.apps import AppConfig


class OAuthConfig(AppConfig):
    name = "stardust_mcp.oauth"

    def ready(self) -> None:
        import_module("stardust_mcp.oauth.consents")  # for its receiver
