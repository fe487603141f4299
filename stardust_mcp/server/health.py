"""GET /healthz. It needs no credential and answers for any Host, as a load balancer's check does."""

import secrets
import threading
import time
from collections.abc import Callable

from django.db import Error as DatabaseError
from django.db import transaction
from django.http import HttpRequest, HttpResponseBase, JsonResponse

from stardust_mcp.core.models import Chore
from stardust_mcp.worker import scheduler

View = Callable[[HttpRequest], HttpResponseBase]


def try_write() -> None:
    """Raises the database's error unless it commits as much as a call writes. No row is left."""
    with transaction.atomic():
        Chore.objects.create(name=secrets.token_hex(8), error=secrets.token_hex(16 * 1024)).delete()


class _WriteCheck:
    """Anyone may ask, so one thread at a time tries, at most every two seconds. The others get the last answer."""

    def __init__(self) -> None:
        self._trying = threading.Lock()
        self._due, self._passed = 0.0, True

    def __call__(self) -> bool:
        if time.monotonic() >= self._due and self._trying.acquire(blocking=False):
            try:
                try_write()
                self._passed = True
            except DatabaseError:
                self._passed = False
            finally:
                self._due = time.monotonic() + 2
                self._trying.release()
        return self._passed


_takes_writes = _WriteCheck()


def healthz(request: HttpRequest) -> JsonResponse:
    """200 while requests can be served. With ?strict, only while writes and background work succeed too."""
    try:
        working = scheduler.is_working()
    except DatabaseError:
        return JsonResponse({"status": "down", "database": "unavailable", "worker": "unknown"}, status=503)
    writable = _takes_writes()
    report = {
        "status": "ok" if working and writable else "degraded",
        "database": "ok" if writable else "refuses writes",
        "worker": "ok" if working else "stalled",
    }
    return JsonResponse(report, status=503 if "strict" in request.GET and report["status"] != "ok" else 200)


def health_first(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        return healthz(request) if request.path_info == "/healthz" else get_response(request)

    return middleware
