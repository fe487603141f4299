"""The one resource that access tokens are for."""

from django.http import HttpRequest

from stardust_mcp.core.addresses import public_url
from stardust_mcp.oauth.config import ENDPOINT_PATH, canonical

METADATA_PATH = f"/.well-known/oauth-protected-resource{ENDPOINT_PATH}"


def resource_url(request: HttpRequest | None = None) -> str:
    return canonical(public_url(request)) + ENDPOINT_PATH


def metadata_url(request: HttpRequest) -> str:
    return canonical(public_url(request)) + METADATA_PATH
