"""Long polls."""

import socket
from collections.abc import Callable

from django.conf import settings
from rest_framework.request import Request

from stardust_mcp.catalog.api.authentication import AppSecretAuthentication
from stardust_mcp.core.waiting import wait_until, waiting_slot
from stardust_mcp.protocol.failures import Busy, Failed


def long_poll(request: Request, changed: Callable[[], object], seconds: int) -> None:
    """All apps together get half of the waiting calls, so that tokens can always wait for them, and for nodes."""
    if not seconds or changed():
        return
    share = max(1, settings.STARDUST_MAX_WAITING // 2)
    try:
        with waiting_slot("apps", limit=share):
            wait_until(lambda: _has_hung_up(request) or changed(), seconds)
    except Busy:
        raise Busy(
            "Nothing has changed, and the limit on long polls is reached (STARDUST_MAX_WAITING). Ask again later."
        ) from None
    if _has_hung_up(request):  # the change is left for the app's next poll
        raise Failed("The connection was closed during the wait.")
    AppSecretAuthentication().authenticate(request)  # the secret may have been revoked meanwhile


def _has_hung_up(request: Request) -> bool:
    connection: socket.socket | None = request.META.get("gunicorn.socket")
    try:
        return connection is not None and not connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
    except BlockingIOError:
        return False
    except OSError:
        return True
