"""The toolkit's views for tokens and metadata, narrowed to what we offer."""

from django.db import transaction
from django.http import HttpRequest, HttpResponseBase
from oauth2_provider.views.base import RevokeTokenView, TokenView
from oauth2_provider.views.metadata import OAuthProtectedResourceMetadataView

from stardust_mcp.audit.attempts import count_failure
from stardust_mcp.core.addresses import caller_address
from stardust_mcp.oauth.client_requests import client_endpoint, refusal, with_form
from stardust_mcp.oauth.config import GRANT_TYPES, SCOPE
from stardust_mcp.oauth.resource import resource_url

_token = transaction.atomic(TokenView.as_view())

revoke = client_endpoint(with_form(transaction.atomic(RevokeTokenView.as_view())))


@client_endpoint
@with_form
def token(request: HttpRequest) -> HttpResponseBase:
    if request.POST.get("grant_type") not in GRANT_TYPES:
        return refusal("unsupported_grant_type", f"grant_type must be {' or '.join(GRANT_TYPES)}.")
    response = _token(request)
    if response.status_code != 200:
        response["Content-Type"] = "application/json"  # the toolkit leaves it out of some errors
        count_failure(caller_address(request), "An OAuth code or refresh token was refused.")
    return response


class ResourceMetadataView(OAuthProtectedResourceMetadataView):
    def get_resource(self, request: HttpRequest) -> str:
        return resource_url(request)

    def get_scopes_supported(self) -> list[str]:
        return [SCOPE]  # offline_access is the authorization server's matter
