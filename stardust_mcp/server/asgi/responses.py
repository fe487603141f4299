"""Sending a Django response, or a long call's event stream."""

import asyncio
from collections.abc import Iterable
from functools import partial
from typing import Any

from django.http import HttpResponse, HttpResponseBase, StreamingHttpResponse

from stardust_mcp.server.asgi.threads import ThreadPool
from stardust_mcp.server.asgi.types import STALL_SECONDS, ClientGone, Send

_FILE_CHUNK = 256 * 1024
_EVENT_STREAM = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # or nginx would hold the first bytes back
]


class Responder:
    def __init__(self, send: Send) -> None:
        self._send = send
        self._is_event_stream = False

    async def keep_alive(self, messages: Iterable[bytes]) -> None:
        """Turns the answer into an event stream, if it is none yet."""
        if not self._is_event_stream:
            self._is_event_stream = True
            await self._send({"type": "http.response.start", "status": 200, "headers": _EVENT_STREAM})
        await self._send_part(b"".join(map(_event, messages)) or b": still running\n\n")

    async def send_whole(self, response: HttpResponse) -> None:
        body = response.content
        if self._is_event_stream:
            body = body and _event(body)
        else:
            if body:
                response.setdefault("Content-Length", str(len(body)))
            await self._start(response)
        await self._send({"type": "http.response.body", "body": body})

    async def send_file(self, response: HttpResponseBase, file: Any, threads: ThreadPool) -> None:
        await self._start(response)
        while chunk := await threads.run(partial(file.read, _FILE_CHUNK)):
            await self._send_part(chunk)
        await self._send({"type": "http.response.body"})

    async def send_stream(self, response: StreamingHttpResponse, threads: ThreadPool) -> None:
        """From one thread, since what it iterates over may be a database cursor."""
        loop = asyncio.get_running_loop()

        def iterate() -> None:
            try:
                asyncio.run_coroutine_threadsafe(self._start(response), loop).result()
                for chunk in response:
                    asyncio.run_coroutine_threadsafe(self._send_part(chunk), loop).result()
            finally:
                response.close()

        await threads.run(iterate)
        await self._send({"type": "http.response.body"})

    async def _start(self, response: HttpResponseBase) -> None:
        cookies = [("set-cookie", cookie.OutputString()) for cookie in response.cookies.values()]
        headers = [(name.encode("ascii"), value.encode("latin-1")) for name, value in [*response.items(), *cookies]]
        await self._send({"type": "http.response.start", "status": response.status_code, "headers": headers})

    async def _send_part(self, chunk: bytes) -> None:
        try:
            async with asyncio.timeout(STALL_SECONDS):
                await self._send({"type": "http.response.body", "body": chunk, "more_body": True})
        except TimeoutError:
            raise ClientGone from None


def _event(message: bytes) -> bytes:
    return b"event: message\ndata: " + message + b"\n\n"
