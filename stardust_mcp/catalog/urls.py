from django.urls import path
from drf_spectacular.views import SpectacularJSONAPIView

from stardust_mcp.catalog.api import views

urlpatterns = [
    path("api/v1/schema", SpectacularJSONAPIView.as_view()),
    path("api/v1/instances/heartbeat", views.HeartbeatView.as_view()),
    path("api/v1/instances/leave", views.LeaveView.as_view()),
    path("api/v1/services/register", views.RegisterView.as_view()),
    path("api/v1/services/unregister", views.UnregisterView.as_view()),
    path("api/v1/services/resolve", views.ResolveView.as_view()),
    path("api/v1/commands/poll", views.PollView.as_view()),
    path("api/v1/commands/<int:command_id>/reply", views.ReplyView.as_view()),
]
