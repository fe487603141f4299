"""From an ASGI request to the environ that Django reads."""

import asyncio
import io
import sys
from tempfile import SpooledTemporaryFile
from typing import Any
from urllib.parse import unquote

from django.conf import settings

from stardust_mcp.server.asgi.types import STALL_SECONDS, ClientGone, Receive, Scope
from stardust_mcp.server.uploads import is_upload

_IN_MEMORY = 256 * 1024
_LOOPBACK = ("127.0.0.1", "::1")


def environ_of(scope: Scope) -> dict[str, Any]:
    server, client = scope.get("server") or ("localhost", 0), scope.get("client") or ("", 0)
    environ = {
        "REQUEST_METHOD": scope["method"],
        "PATH_INFO": unquote(scope["raw_path"].decode("latin-1"), "latin-1"),
        "QUERY_STRING": scope["query_string"].decode("latin-1"),
        "SERVER_NAME": server[0],
        "SERVER_PORT": str(server[1]),
        "SERVER_PROTOCOL": f"HTTP/{scope['http_version']}",
        "REMOTE_ADDR": client[0],
        "wsgi.errors": sys.stderr,
    }
    for name, value in scope["headers"]:
        if b"_" in name:  # it could pose as a header that a proxy has set
            continue
        key = name.decode("latin-1").upper().replace("-", "_")
        key = key if key in ("CONTENT_LENGTH", "CONTENT_TYPE") else f"HTTP_{key}"
        before = f"{environ[key]}{'; ' if key == 'HTTP_COOKIE' else ','}" if key in environ else ""
        environ[key] = before + value.decode("latin-1")
    behind_tls = environ.get("HTTP_X_FORWARDED_PROTO") == "https" and client[0] in _LOOPBACK
    environ["wsgi.url_scheme"] = "https" if behind_tls else scope["scheme"]
    return environ


def is_streamed(environ: dict[str, Any]) -> bool:
    """Whether the body is left for the view, which either refuses it or has a limit of its own."""
    return is_upload(environ) or int(environ.get("CONTENT_LENGTH") or 0) > settings.STARDUST_MAX_BODY_BYTES


async def read_body(environ: dict[str, Any], receive: Receive) -> None:
    """Before the request gets a thread. One byte past the limit is enough for the views to refuse it."""
    chunk, has_more = await _next_chunk(receive)
    body: Any = io.BytesIO() if not has_more else SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
    environ["wsgi.input"] = body
    body.write(chunk)
    while has_more and body.tell() <= settings.STARDUST_MAX_BODY_BYTES:
        chunk, has_more = await _next_chunk(receive)
        body.write(chunk)
    environ["CONTENT_LENGTH"] = str(body.tell())
    body.seek(0)


def stream_body(environ: dict[str, Any], receive: Receive) -> None:
    environ["wsgi.input"] = io.BufferedReader(_BodyStream(receive))
    environ["wsgi.input_terminated"] = True


class _BodyStream(io.RawIOBase):
    """Read from a thread, as the body arrives."""

    def __init__(self, receive: Receive) -> None:
        self._receive, self._loop = receive, asyncio.get_running_loop()
        self._unread, self._has_more = io.BytesIO(), True

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (count := self._unread.readinto(buffer)) and self._has_more:
            chunk, self._has_more = asyncio.run_coroutine_threadsafe(_next_chunk(self._receive), self._loop).result()
            self._unread = io.BytesIO(chunk)
        return count


async def _next_chunk(receive: Receive) -> tuple[bytes, bool]:
    try:
        async with asyncio.timeout(STALL_SECONDS):
            message = await receive()
    except TimeoutError:
        raise ClientGone from None
    if message["type"] != "http.request":
        raise ClientGone
    return message.get("body", b""), message.get("more_body", False)
