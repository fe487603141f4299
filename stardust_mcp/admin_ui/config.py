from django.contrib.admin.apps import SimpleAdminConfig


class AdminConfig(SimpleAdminConfig):
    """Django's admin, with our site. urls.py loads the pages, so that commands start without them."""

    default_site = "stardust_mcp.admin_ui.site.AdminSite"
