"""Long polls."""

import socket
from collections.abc import Callable

from django.conf import settings
from django.http import HttpResponseBase
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from stardust_mcp.catalog.api.authentication import AppSecretAuthentication, app_of
from stardust_mcp.core.parking import Client, DeferredResponse, client_of, park, parking_slot
from stardust_mcp.core.waiting import Condition, wait_until, waiting_slot
from stardust_mcp.protocol.failures import Busy, Failed
from stardust_mcp.protocol.resumable import Resumable


class LongPollView(APIView):
    def long_poll(self, change: Condition, seconds: int, respond: Callable[[], Response]) -> HttpResponseBase:
        """`respond()`, once the change has come or the time is up."""
        if not seconds or change.is_met():
            return respond()
        if client := client_of(self.request):
            return DeferredResponse(self._parked(change, seconds, client, respond))
        # All apps together get half of the waiting threads, so that tokens can always wait for them, and for nodes.
        try:
            with waiting_slot("apps", limit=max(1, settings.STARDUST_MAX_WAITING // 2)):
                wait_until(lambda: _has_hung_up(self.request) or change.is_met(), seconds)
        except Busy:
            raise _limit_reached("STARDUST_MAX_WAITING") from None
        return self._after_wait(respond, hung_up=_has_hung_up(self.request))

    def _parked(
        self, change: Condition, seconds: int, client: Client, respond: Callable[[], Response]
    ) -> Resumable[HttpResponseBase]:
        try:
            with parking_slot(f"app-{app_of(self.request).pk}"):
                yield from park(change, seconds, client)
            response = self._after_wait(respond, hung_up=client.hung_up.is_set())
        except Busy:
            response = self.handle_exception(_limit_reached("STARDUST_MAX_PARKED"))
        except Exception as error:
            response = self.handle_exception(error)
        response = self.finalize_response(self.request, response)
        response.render()
        return response

    def _after_wait(self, respond: Callable[[], Response], *, hung_up: bool) -> Response:
        if hung_up:  # the change is left for the app's next poll
            raise Failed("The connection was closed during the wait.")
        AppSecretAuthentication().authenticate(self.request)  # the secret may have been revoked meanwhile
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
