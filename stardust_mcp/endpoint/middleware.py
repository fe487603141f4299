from collections.abc import Callable

from django.http import HttpRequest, HttpResponseBase

from stardust_mcp.endpoint.view import mcp

View = Callable[[HttpRequest], HttpResponseBase]


def mcp_first(get_response: View) -> View:
    """/mcp has no use for sessions, CSRF or redirects, so it is answered before any of them runs."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        return mcp(request) if request.path_info in ("/mcp", "/mcp/") else get_response(request)

    return middleware
