"""GET /metrics. It answers for any Host and without TLS, since Prometheus scrapes each machine by its own address."""

import hmac
from collections.abc import Callable, Iterator

from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseNotAllowed
from prometheus_client.core import Metric
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector

from stardust_mcp.metrics import database, machine

View = Callable[[HttpRequest], HttpResponseBase]


class _Everything(Collector):
    def collect(self) -> Iterator[Metric]:
        yield from machine.collect()
        yield from database.collect()


def metrics(request: HttpRequest) -> HttpResponse:
    if not settings.STARDUST_METRICS_TOKEN:
        return HttpResponse("Not found\n", "text/plain", 404)
    if not _has_token(request):
        message = "Send STARDUST_METRICS_TOKEN as a bearer token.\n"
        return HttpResponse(message, "text/plain", 401, headers={"WWW-Authenticate": "Bearer"})
    if request.method not in ("GET", "HEAD"):
        return HttpResponseNotAllowed(["GET", "HEAD"])
    encode, content_type = choose_encoder(request.headers.get("Accept", ""))
    return HttpResponse(encode(_Everything()), content_type, headers={"Cache-Control": "no-store"})


def _has_token(request: HttpRequest) -> bool:
    scheme, _, given = request.headers.get("Authorization", "").strip().partition(" ")
    expected = settings.STARDUST_METRICS_TOKEN.encode()
    return scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), expected)


def metrics_first(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        return metrics(request) if request.path_info == "/metrics" else get_response(request)

    return middleware
