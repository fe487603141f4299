"""Every route but /mcp, /healthz and /metrics, which their middleware answers before the rest of the stack runs."""

from django.conf import settings
from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView

admin.autodiscover()

urlpatterns = [
    # Routes are tried in order, and apps poll these all day.
    path("", include("stardust_mcp.catalog.urls")),
    path("", include("stardust_mcp.configs.urls")),
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("", include("stardust_mcp.signin.urls")),
    path("admin/", admin.site.urls),
    path("", include("stardust_mcp.releases.urls")),
    path("", include("stardust_mcp.monitor.urls")),
    path("", include("stardust_mcp.gateway.urls")),
]
if settings.STARDUST_OAUTH:
    urlpatterns.append(path("", include("stardust_mcp.oauth.urls")))
