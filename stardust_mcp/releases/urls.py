from django.urls import path

from stardust_mcp.releases.webhook import receive_push

urlpatterns = [
    path("hooks/pipelines/<int:pipeline_id>", receive_push, name="pipeline-webhook"),
    path("hooks/pipelines/<int:pipeline_id>/", receive_push),
]
