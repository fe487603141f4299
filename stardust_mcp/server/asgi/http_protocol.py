"""What uvicorn's HTTP protocol lacks.

That is limits on a request's head, the body of a request that offers an upgrade, and an answer for a client that has
half closed or is still sending.
"""

import asyncio
from functools import partial
from typing import Any

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from stardust_mcp.server.asgi.types import ClientGone, Message, Receive, Scope, Send

MAX_HEAD_BYTES = 64 * 1024
_TOO_LARGE = f"The request's headers are larger than {MAX_HEAD_BYTES} bytes."


class HttpProtocol(HttpToolsProtocol):
    _at_eof = False
    _is_lost = False
    _closes_after_body = False
    _refusal = "Invalid HTTP request received."
    _head_bytes = 0  # received since the last head or part of a body
    _head_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app = partial(self._run, self.app)
        self._expect_head()

    def connection_lost(self, exc: Exception | None) -> None:
        self._is_lost = True
        self._stop_expecting_head()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self._head_bytes += len(data)
        try:
            self._parse(data)
        except HttpParserError:
            self._refuse(self._refusal)
            return
        if self._head_bytes > MAX_HEAD_BYTES:
            self._refuse(_TOO_LARGE)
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
        if self._head_bytes > MAX_HEAD_BYTES and len(self._head()) > MAX_HEAD_BYTES:
            self._refusal = _TOO_LARGE
            raise HttpParserError
        if self.parser.should_upgrade():
            if self.parser.get_method() == b"CONNECT":
                raise HttpParserError
            return
        self._head_bytes = 0
        self._stop_expecting_head()
        super().on_headers_complete()
        self.headers = []  # or a trailer could pose as a header that a proxy has set
        # Most clients read nothing until they have sent all. Closing sooner would turn a refusal into a broken pipe.
        self._closes_after_body, self.cycle.keep_alive = not self.cycle.keep_alive, True

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if self.parser.should_upgrade():
            return
        super().on_message_complete()
        if self._closes_after_body:
            self.shutdown()

    def on_response_complete(self) -> None:
        if self._has_sent_last_answer() and not self.transport.is_closing():
            self.transport.write_eof()
        super().on_response_complete()

    def _has_sent_last_answer(self) -> bool:
        return self._closes_after_body and self.cycle.response_complete

    def _refuse(self, message: str) -> None:
        if self._has_sent_last_answer():
            self.transport.close()
        else:
            self.send_400_response(message)

    def _parse(self, data: bytes) -> None:
        """Java's client offers an upgrade to HTTP/2. httptools would drop the body, so it parses again without it."""
        while data:
            try:
                self.parser.feed_data(data)
                return
            except HttpParserUpgrade as upgrade:
                self.headers = [header for header in self.headers if header[0] != b"upgrade"]
                data = self._head() + data[upgrade.args[0] :]
                self.parser = HttpRequestParser(self)

    def _head(self) -> bytes:
        start = b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        return b"\r\n".join([start, *map(b": ".join, self.headers), b"", b""])

    async def _run(self, app: Any, scope: Scope, receive: Receive, send: Send) -> None:
        has_ended = False

        async def receive_until_eof() -> Any:
            nonlocal has_ended
            message = {"type": "http.disconnect"} if has_ended else await receive()
            has_ended = self._at_eof
            return message

        def send_until_lost(message: Message) -> Any:
            if self._is_lost:
                raise ClientGone
            return send(message)

        await app(scope, receive_until_eof, send_until_lost)

    def _expect_head(self) -> None:
        self._head_timer = self._head_timer or self.loop.call_later(self.timeout_keep_alive, self.transport.close)

    def _stop_expecting_head(self) -> None:
        if self._head_timer:
            self._head_timer.cancel()
            self._head_timer = None
