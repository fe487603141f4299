import asyncio
import signal
from types import FrameType

from django.conf import settings
from django.core.handlers.wsgi import WSGIHandler

from stardust_mcp.audit import writer
from stardust_mcp.core import parking
from stardust_mcp.core.wakeups import listener
from stardust_mcp.server.asgi.exchange import Exchange, ThreadPools
from stardust_mcp.server.asgi.threads import ThreadPool
from stardust_mcp.server.asgi.types import Receive, Scope, Send

_RESUMING_THREADS = 8


class Application:
    """It needs a server that sends lifespan events."""

    def __init__(self) -> None:
        self._handler = WSGIHandler()
        self._pools = ThreadPools(
            requests=ThreadPool("request", settings.STARDUST_THREADS, at_once=2),
            resumed=ThreadPool("resumed", _RESUMING_THREADS, at_once=1),
            transfers=ThreadPool("transfer", settings.STARDUST_THREADS, at_once=2),
            oversized=ThreadPool("oversized", settings.STARDUST_THREADS, at_once=2),
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await Exchange(self._handler, self._pools, scope, receive, send).serve()
        elif scope["type"] == "lifespan":
            await receive()
            writer.start_replaying()
            listener.start()
            _end_waits_on_sigterm()
            await send({"type": "lifespan.startup.complete"})
            await receive()
            await send({"type": "lifespan.shutdown.complete"})


def _end_waits_on_sigterm() -> None:
    """A server sends the lifespan's shutdown only after its requests have ended, which parked ones would hold up."""
    loop, servers_own = asyncio.get_running_loop(), signal.getsignal(signal.SIGTERM)
    if not callable(servers_own):
        return

    def on_sigterm(number: int, frame: FrameType | None) -> None:
        loop.call_soon_threadsafe(parking.begin_shutdown)
        servers_own(number, frame)

    signal.signal(signal.SIGTERM, on_sigterm)
