"""/mcp/oauth: the same endpoint as /mcp, for access tokens, with a 401 that leads to the sign-in."""

from functools import partial

from django.conf import settings
from django.core.exceptions import MiddlewareNotUsed
from django.http import HttpRequest, HttpResponse, HttpResponseBase

from stardust_mcp.core.parking import DeferredResponse, client_of
from stardust_mcp.endpoint.middleware import View
from stardust_mcp.endpoint.view import mcp
from stardust_mcp.oauth.authentication import authenticate
from stardust_mcp.oauth.config import ENDPOINT_PATH, SCOPE
from stardust_mcp.oauth.resource import metadata_url
from stardust_mcp.protocol.resumable import Resumable, finish


def oauth_endpoint(get_response: View) -> View:
    if not settings.STARDUST_OAUTH:
        raise MiddlewareNotUsed

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if request.path_info.removesuffix("/") != ENDPOINT_PATH:
            return get_response(request)
        return DeferredResponse(_answer(request)) if client_of(request) else finish(_answer(request))

    return middleware


def _answer(request: HttpRequest) -> Resumable[HttpResponse]:
    response = yield from mcp(request, partial(authenticate, request))
    if response.status_code == 401:
        error = ', error="invalid_token"' if "Authorization" in request.headers else ""
        response["WWW-Authenticate"] = f'Bearer resource_metadata="{metadata_url(request)}", scope="{SCOPE}"{error}'
    return response
