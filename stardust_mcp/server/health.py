"""GET /healthz. It needs no credential and answers for any Host, as a load balancer's check does."""

from collections.abc import Callable

from django.db import Error as DatabaseError
from django.http import HttpRequest, HttpResponseBase, JsonResponse

from stardust_mcp.worker import scheduler

View = Callable[[HttpRequest], HttpResponseBase]


def healthz(request: HttpRequest) -> JsonResponse:
    """200 while requests can be served. With ?strict, only while background work is being done too."""
    try:
        working = scheduler.is_working()
    except DatabaseError:
        return JsonResponse({"status": "down", "database": "unavailable", "worker": "unknown"}, status=503)
    report = {"status": "ok" if working else "degraded", "database": "ok", "worker": "ok" if working else "stalled"}
    return JsonResponse(report, status=503 if "strict" in request.GET and not working else 200)


def health_first(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        return healthz(request) if request.path_info == "/healthz" else get_response(request)

    return middleware
