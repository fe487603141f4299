"""One request, from its first byte to the last of its response."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.core.handlers.exception import response_for_exception
from django.core.handlers.wsgi import WSGIHandler, WSGIRequest
from django.db import close_old_connections
from django.http import HttpResponse, HttpResponseBase, StreamingHttpResponse

from stardust_mcp.core.parking import CLIENT_KEY, Client, DeferredResponse, Pause
from stardust_mcp.endpoint.middleware import view_for
from stardust_mcp.protocol.resumable import Resumable
from stardust_mcp.server.asgi import requests
from stardust_mcp.server.asgi.responses import Responder
from stardust_mcp.server.asgi.threads import ThreadPool
from stardust_mcp.server.asgi.types import ClientGone, Receive, Scope, Send
from stardust_mcp.server.uploads import is_upload

_QUICK_SECONDS = 0.5  # most requests end sooner, and need no task that watches their client
_KEEP_ALIVE_SECONDS = 15


@dataclass(frozen=True)
class ThreadPools:
    requests: ThreadPool
    resumed: ThreadPool  # apart, so that a thousand woken callers hold up no new one
    transfers: ThreadPool  # for bodies that go at the client's pace
    oversized: ThreadPool  # apart, since Django reads a form's files before it knows who sends them


class Exchange:
    def __init__(self, handler: WSGIHandler, pools: ThreadPools, scope: Scope, receive: Receive, send: Send) -> None:
        self._handler, self._pools, self._receive = handler, pools, receive
        self._client = Client()
        self._environ: dict[str, Any] = requests.environ_of(scope) | {CLIENT_KEY: self._client}
        self._responder = Responder(send)
        self._call = self._respond()
        self._resume = asyncio.Event()
        self._watcher: asyncio.Task[None] | None = None
        self._keeper: asyncio.Task[None] | None = None

    async def serve(self) -> None:
        try:
            await self._send(await self._get_response())
        except ClientGone:
            pass
        finally:
            if self._watcher:
                self._watcher.cancel()
            # Each leads back here, and the cycle would keep the request's body until the collector comes.
            self._watcher = self._keeper = self._client.progress = None
            if body := self._environ.get("wsgi.input"):
                body.close()

    async def _get_response(self) -> HttpResponseBase:
        if requests.is_streamed(self._environ):
            requests.stream_body(self._environ, self._receive)
            return await self._run(self._pools.transfers if is_upload(self._environ) else self._pools.oversized)
        try:
            await requests.read_body(self._environ, self._receive)
        except ClientGone:
            return HttpResponse("The request's body was cut off.\n", "text/plain", 400, headers={"Connection": "close"})
        timer = asyncio.get_running_loop().call_later(_QUICK_SECONDS, self._attend_client)
        try:
            return await self._run(self._pools.requests)
        finally:
            timer.cancel()
            if self._keeper:
                self._keeper.cancel()

    async def _run(self, threads: ThreadPool) -> HttpResponseBase:
        outcome = await threads.run(self._advance)
        while isinstance(outcome, Pause):
            await self._wait(outcome)
            outcome = await self._pools.resumed.run(self._advance)
        return outcome

    def _advance(self) -> Pause | HttpResponseBase:
        """In a thread: runs the request as far as its next pause, or its response."""
        try:
            pause: Pause = next(self._call)
        except StopIteration as end:
            response: HttpResponseBase = end.value
            return response
        except Exception as error:
            return response_for_exception(WSGIRequest(self._environ), error)
        finally:
            close_old_connections()
        return pause

    def _respond(self) -> Resumable[HttpResponseBase]:
        if view := view_for(self._environ["PATH_INFO"]):  # Django's handler would add a fifth to a quick call
            return (yield from view(WSGIRequest(self._environ)))
        response: Any = self._handler(self._environ, lambda *_: None)  # type: ignore[arg-type]
        if not response.streaming:
            response.close()
        if not isinstance(response, DeferredResponse):
            return response  # type: ignore[no-any-return]
        final = yield from response.rest
        for name, value in response.items():
            if not name.startswith("Content-"):
                final.setdefault(name, value)
        return final

    async def _wait(self, pause: Pause) -> None:
        self._watch_client()
        loop = asyncio.get_running_loop()
        self._resume.clear()
        pause.subscription.on_wake = lambda: loop.call_soon_threadsafe(self._resume.set)
        if not (pause.subscription.woken or self._client.hung_up.is_set()):
            timer = loop.call_later(pause.seconds, self._resume.set)
            await self._resume.wait()
            timer.cancel()

    def _attend_client(self) -> None:
        self._watch_client()
        self._keeper = asyncio.create_task(self._keep_alive())

    def _watch_client(self) -> None:
        self._watcher = self._watcher or asyncio.create_task(self._notice_hang_up())

    async def _notice_hang_up(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self._client.hung_up.set()
        self._resume.set()

    async def _keep_alive(self) -> None:
        """Clients and proxies give up on an answer of which no byte comes."""
        seconds = settings.STARDUST_STREAM_AFTER
        interval = min(seconds, _KEEP_ALIVE_SECONDS)
        await asyncio.sleep(seconds - _QUICK_SECONDS)
        with suppress(ClientGone):
            while True:
                if self._client.progress:  # a request that still waits for a thread has not said yet
                    await self._responder.keep_alive(self._client.progress(seconds))
                await asyncio.sleep(interval)
                seconds += interval

    async def _send(self, response: HttpResponseBase) -> None:
        if isinstance(response, HttpResponse):
            await self._responder.send_whole(response)
            return
        if file := getattr(response, "file_to_stream", None):
            try:
                await self._responder.send_file(response, file, self._pools.requests)
            finally:
                await self._pools.requests.run(response.close)
        else:
            assert isinstance(response, StreamingHttpResponse)
            await self._responder.send_stream(response, self._pools.transfers)
