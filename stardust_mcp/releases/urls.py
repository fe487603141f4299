from django.urls import path

from stardust_mcp.releases.api import VersionUpload
from stardust_mcp.releases.webhook import receive_push

urlpatterns = [
    path("api/v1/deploys/<path:name>/versions/<str:version>", VersionUpload.as_view(), name="version-upload"),
    path("hooks/pipelines/<int:pipeline_id>", receive_push, name="pipeline-webhook"),
    path("hooks/pipelines/<int:pipeline_id>/", receive_push),
]
