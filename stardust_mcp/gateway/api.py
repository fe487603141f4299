"""What Traefik's HTTP provider polls."""

import re

from django.contrib.auth.models import AnonymousUser
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import ParseError
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from stardust_mcp.catalog.api.authentication import bearer_of, refusal
from stardust_mcp.core.addresses import caller_address
from stardust_mcp.core.outages import best_effort
from stardust_mcp.gateway import credentials, proxies, traefik


class ProxySecretAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[AnonymousUser, None]:
        if not credentials.accept(bearer_of(request)):
            raise refusal(
                caller_address(request), "This needs the latest secret from `stardust-mcp gateway issue-secret`."
            )
        return AnonymousUser(), None

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class _Scheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = ProxySecretAuthentication
    name = "proxySecret"

    def get_security_definition(self, auto_schema: object) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer", "description": "From `stardust-mcp gateway issue-secret`."}


class TraefikProvider(APIView):
    authentication_classes = [ProxySecretAuthentication]
    permission_classes = []

    @extend_schema(operation_id="traefik_configuration", tags=["gateway"], responses=OpenApiTypes.OBJECT)
    def get(self, request: Request) -> Response:
        """The enabled routes and their clusters, as Traefik's dynamic configuration."""
        port, revision = _confirm_port(request), proxies.revision()
        document = traefik.configuration()
        with best_effort():
            proxies.note_poll(caller_address(request._request), port, revision)
        return Response(traefik.with_marker(document, revision) if port else document)


def _confirm_port(request: Request) -> int:
    given = request.headers.get(traefik.PORT_HEADER, "0")
    if not re.fullmatch(r"[0-9]{1,5}", given) or int(given) > 65535:
        raise ParseError(f"{traefik.PORT_HEADER} must be the port of one of Traefik's entry points, such as 80.")
    return int(given)
