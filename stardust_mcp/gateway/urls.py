from django.urls import path

from stardust_mcp.gateway.api import TraefikProvider

urlpatterns = [path("api/v1/gateway/traefik", TraefikProvider.as_view())]
