"""Only those of the toolkit's routes that we offer, under the names by which it finds them."""

from django.contrib import admin
from django.urls import path
from oauth2_provider.views.metadata import OAuthServerMetadataView

from stardust_mcp.oauth import registration, views
from stardust_mcp.oauth.consent_page import ConsentView
from stardust_mcp.oauth.resource import METADATA_PATH

app_name = "oauth2_provider"
urlpatterns = [
    path(METADATA_PATH.removeprefix("/"), views.ResourceMetadataView.as_view()),
    path(".well-known/oauth-authorization-server/o", OAuthServerMetadataView.as_view()),
    # Without STARDUST_URL, the toolkit takes the issuer from this route.
    path("o/.well-known/oauth-authorization-server", OAuthServerMetadataView.as_view(), name="oauth-server-metadata"),
    path("o/authorize", admin.site.admin_view(ConsentView.as_view()), name="authorize"),
    path("o/token", views.token, name="token"),
    path("o/revoke", views.revoke, name="revoke-token"),
    path("o/register", registration.register, name="dcr-register"),
]
