from django.apps import AppConfig


class ConfigsConfig(AppConfig):
    name = "stardust_mcp.configs"
    verbose_name = "Config"

    def ready(self) -> None:
        from stardust_mcp.configs import reverts
        from stardust_mcp.configs.redaction import values_to_mask
        from stardust_mcp.core.secret_values import register_secrets

        reverts.register()
        register_secrets(values_to_mask)
