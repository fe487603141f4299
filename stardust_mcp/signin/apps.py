from importlib import import_module

from django.apps import AppConfig


class SigninConfig(AppConfig):
    name = "stardust_mcp.signin"

    def ready(self) -> None:
        import_module("stardust_mcp.signin.receivers")
