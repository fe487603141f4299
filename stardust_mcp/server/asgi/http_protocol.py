"""What uvicorn's HTTP protocol lacks: limits on a request's head, and an answer for a client that has half closed."""

import asyncio
from functools import partial
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from stardust_mcp.server.asgi.types import Receive, Scope, Send

MAX_HEAD_BYTES = 64 * 1024


class HttpProtocol(HttpToolsProtocol):
    _at_eof = False
    _head_bytes = 0
    _head_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app = partial(self._run, self.app)
        self._expect_head()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_expecting_head()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > MAX_HEAD_BYTES:
            self.send_400_response(f"The request's headers are larger than {MAX_HEAD_BYTES} bytes.")
        elif not self.cycle or self.cycle.response_complete:
            self._expect_head()

    def eof_received(self) -> bool:  # type: ignore[override]
        """Whether the connection stays open, for the answer."""
        if not self.cycle or self.cycle.response_complete:
            return False
        self._at_eof, self.cycle.keep_alive = True, False
        self.cycle.message_event.set()
        return True

    def on_headers_complete(self) -> None:
        self._head_bytes = 0
        self._stop_expecting_head()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    async def _run(self, app: Any, scope: Scope, receive: Receive, send: Send) -> None:
        has_ended = False

        async def receive_until_eof() -> Any:
            nonlocal has_ended
            message = {"type": "http.disconnect"} if has_ended else await receive()
            has_ended = self._at_eof
            return message

        await app(scope, receive_until_eof, send)

    def _expect_head(self) -> None:
        self._head_timer = self._head_timer or self.loop.call_later(self.timeout_keep_alive, self.transport.close)

    def _stop_expecting_head(self) -> None:
        if self._head_timer:
            self._head_timer.cancel()
            self._head_timer = None
