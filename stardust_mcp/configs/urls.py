from django.urls import path

from stardust_mcp.configs.api import ConfigView

urlpatterns = [path("api/v1/config", ConfigView.as_view())]
