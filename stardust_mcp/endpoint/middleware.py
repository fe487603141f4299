from collections.abc import Callable

from django.http import HttpRequest, HttpResponse, HttpResponseBase

from stardust_mcp.endpoint.view import mcp
from stardust_mcp.protocol.resumable import Resumable, finish

View = Callable[[HttpRequest], HttpResponseBase]


def view_for(path: str) -> Callable[[HttpRequest], Resumable[HttpResponse]] | None:
    return mcp if path in ("/mcp", "/mcp/") else None


def mcp_first(get_response: View) -> View:
    """/mcp has no use for sessions, CSRF or redirects, so it is answered before any of them runs.

    This serves WSGI. The ASGI application calls the view itself, so that its waits can be parked.
    """

    def middleware(request: HttpRequest) -> HttpResponseBase:
        view = view_for(request.path_info)
        return finish(view(request)) if view else get_response(request)

    return middleware
