from django.apps import AppConfig


class CatalogConfig(AppConfig):
    name = "stardust_mcp.catalog"
    verbose_name = "Apps"
