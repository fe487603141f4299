from collections.abc import Callable

from django.http import HttpRequest, HttpResponseBase

from stardust_mcp.core.parking import DeferredResponse, client_of
from stardust_mcp.endpoint.view import mcp
from stardust_mcp.protocol.resumable import finish

View = Callable[[HttpRequest], HttpResponseBase]


def mcp_first(get_response: View) -> View:
    """/mcp has no use for sessions, CSRF or redirects, so it is answered before any of them runs."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if request.path_info not in ("/mcp", "/mcp/"):
            return get_response(request)
        return DeferredResponse(mcp(request)) if client_of(request) else finish(mcp(request))

    return middleware
