from django.urls import path

from stardust_mcp.monitor import api

urlpatterns = [
    path("v1/traces", api.Traces.as_view()),
    path("api/v1/alerts/alertmanager", api.AlertmanagerWebhook.as_view()),
]
