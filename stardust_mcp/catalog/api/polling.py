"""Long polls."""

import socket
from collections.abc import Callable
from functools import partial

from django.conf import settings
from django.http import HttpResponseBase
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from stardust_mcp.catalog.api import errors
from stardust_mcp.catalog.api.authentication import app_of, bearer_of, require_secret
from stardust_mcp.core.addresses import caller_address
from stardust_mcp.core.parking import Client, DeferredResponse, client_of, park, parking_slot
from stardust_mcp.core.waiting import Condition, wait_until, waiting_slot
from stardust_mcp.protocol.failures import Busy, Failed
from stardust_mcp.protocol.resumable import Resumable


class LongPollView(APIView):
    def long_poll(self, change: Condition, seconds: int, respond: Callable[[], Response]) -> HttpResponseBase:
        """`respond()`, once the change has come or the time is up.

        Neither should refer to the view or the request. Those are full of reference cycles, and a thousand parked
        ones bring on full garbage collections that stall the process.
        """
        request = self.request
        if not seconds or change.is_met():
            return respond()
        after_wait = partial(_after_wait, respond, bearer_of(request), caller_address(request))
        if client := client_of(request):
            return DeferredResponse(_parked(f"app-{app_of(request).pk}", change, seconds, client, after_wait))
        # All apps together get half of the waiting threads, so that tokens can always wait for them, and for nodes.
        try:
            with waiting_slot("apps", limit=max(1, settings.STARDUST_MAX_WAITING // 2)):
                wait_until(lambda: _has_hung_up(request) or change.is_met(), seconds)
        except Busy:
            raise _limit_reached("STARDUST_MAX_WAITING") from None
        return after_wait(hung_up=_has_hung_up(request))


def _parked(
    caller: str, change: Condition, seconds: int, client: Client, after_wait: Callable[..., Response]
) -> Resumable[HttpResponseBase]:
    try:
        with parking_slot(caller):
            yield from park(change, seconds, client)
        response = after_wait(hung_up=client.hung_up.is_set())
    except Exception as error:
        refusal = errors.respond(_limit_reached("STARDUST_MAX_PARKED") if isinstance(error, Busy) else error, {})
        if refusal is None:
            raise
        response = refusal
    response.accepted_renderer, response.accepted_media_type = JSONRenderer(), JSONRenderer.media_type
    response.renderer_context = {}  # type: ignore[attr-defined]
    response.render()
    return response


def _after_wait(respond: Callable[[], Response], secret: str, address: str, *, hung_up: bool) -> Response:
    if hung_up:  # the change is left for the app's next poll
        raise Failed("The connection was closed during the wait.")
    require_secret(secret, address)  # it may have been revoked meanwhile
    return respond()


def _limit_reached(setting: str) -> Busy:
    return Busy(f"Nothing has changed, and the limit on long polls is reached ({setting}). Ask again later.")


def _has_hung_up(request: Request) -> bool:
    """Under WSGI, only gunicorn lets this be seen."""
    connection: socket.socket | None = request.META.get("gunicorn.socket")
    try:
        return connection is not None and not connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
    except BlockingIOError:
        return False
    except OSError:
        return True
