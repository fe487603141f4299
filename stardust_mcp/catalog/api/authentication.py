"""An app's secret as a bearer. `request.auth` is its row."""

from django.contrib.auth.models import AnonymousUser
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.permissions import BasePermission
from rest_framework.request import Request

from stardust_mcp.audit.attempts import count_failure
from stardust_mcp.catalog import credentials
from stardust_mcp.catalog.models import App, AppSecret
from stardust_mcp.core.addresses import caller_address


def bearer_of(request: Request) -> str:
    scheme, _, secret = str(request.META.get("HTTP_AUTHORIZATION", "")).strip().partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


def refusal(address: str, reason: str) -> AuthenticationFailed:
    """Counts the attempt for the audit, so `reason` must not quote the caller."""
    count_failure(address, reason)
    error = AuthenticationFailed(reason)
    error.auth_header = "Bearer"  # type: ignore[attr-defined]  # as a view sets it, since a parked poll has none
    return error


def require_secret(presented: str, address: str) -> AppSecret:
    if not presented:
        raise refusal(address, "No app secret was sent. Send it in an Authorization header, after the word Bearer.")
    if not (secret := credentials.find(presented)):
        raise refusal(address, "The app secret is unknown. It may have been revoked.")
    if not secret.app.enable:
        raise refusal(address, f"The app {secret.app.name} is disabled.")
    return secret


def app_of(request: Request) -> App:
    assert isinstance(request.auth, AppSecret)
    return request.auth.app


class AppSecretAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[AnonymousUser, AppSecret]:
        return AnonymousUser(), require_secret(bearer_of(request), caller_address(request))

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class AnySecret(BasePermission):
    """For endpoints that only take data in."""

    def has_permission(self, request: Request, view: object) -> bool:
        return isinstance(request.auth, AppSecret)


class FullSecret(BasePermission):
    message = "This secret is ingest-only: it can send traces and alerts, and nothing else."

    def has_permission(self, request: Request, view: object) -> bool:
        return isinstance(request.auth, AppSecret) and not request.auth.ingest_only


class _Scheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = AppSecretAuthentication
    name = "appSecret"

    def get_security_definition(self, auto_schema: object) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer", "description": "From `stardust-mcp app issue-secret NAME`."}
