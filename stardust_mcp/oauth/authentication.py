"""From an access token to the token that it stands for."""

from datetime import datetime

from django.core.exceptions import DisallowedHost
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone

from stardust_mcp.access import principal
from stardust_mcp.access.models import SECRET_PREFIX, Switches
from stardust_mcp.access.principal import McpIsOff, TokenPrincipal, Unauthenticated
from stardust_mcp.core.crypto import digest
from stardust_mcp.core.prepared import prepared
from stardust_mcp.oauth.models import TokenPair
from stardust_mcp.oauth.resource import resource_url


def authenticate(request: HttpRequest, secret: str, address: str) -> TokenPrincipal:
    if not (found := _consent_of(checksum=digest(secret))):
        raise _refusal(_why_unknown(secret))
    token_id, resource, expires = found[0]
    if expires <= timezone.now():
        raise _refusal("The access token has expired. Refresh it.")
    if not _is_this(resource, request):
        raise _refusal("The access token was issued for another URL than this one.")
    return principal.for_token_at(token_id, address)


@prepared
def _consent_of(*, checksum: str) -> QuerySet[TokenPair, tuple[int, str, datetime]]:
    pairs = TokenPair.objects.filter(access_token__token_checksum=checksum)
    return pairs.values_list("consent_id", "consent__resource", "access_token__expires")


def _is_this(resource: str, request: HttpRequest) -> bool:
    try:
        return resource == resource_url(request)
    except DisallowedHost:  # the endpoint says so
        return False


def _why_unknown(secret: str) -> str:
    if not secret:
        return "No access token was sent. Sign in with OAuth."
    if secret.startswith(SECRET_PREFIX):
        return "This URL takes OAuth access tokens only. Send a token's secret to /mcp."
    return "The access token is unknown. It may have been revoked."


def _refusal(message: str) -> Exception:
    return Unauthenticated(message) if Switches.load().enable_mcp else McpIsOff("MCP is switched off.")
