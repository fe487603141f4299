"""The platform as the bridge sees it: one POST for each message, and a readable error for all that goes wrong."""

import http.client
import ssl
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any
from urllib.parse import urlsplit

from stardust_mcp import __version__
from stardust_mcp.protocol import jsontext
from stardust_mcp.protocol.jsonrpc import METHOD_NOT_FOUND, SERVER_ERROR, UNAUTHORIZED, Reply, RpcError

_CONNECT_SECONDS = 10
_REPLY_SECONDS = 720  # the longest action, after a cold start of WSL


class Upstream:
    def __init__(self, url: str, token: str) -> None:
        """Raises ValueError if either could never work."""
        parts = urlsplit(url.strip())
        if parts.username is not None:
            raise ValueError("the URL must not hold credentials; put the token in STARDUST_TOKEN")
        if parts.scheme not in ("http", "https") or not parts.hostname or not _is_one_word(parts.geturl()):
            raise ValueError(f"{jsontext.excerpt(url)} is not a URL like https://HOST/mcp")
        if not token:
            raise ValueError("STARDUST_TOKEN is not set; give it a token from `stardust-mcp token issue`")
        if not _is_one_word(token):
            raise ValueError("STARDUST_TOKEN must hold the token alone, with no spaces or other text")
        path = "/mcp" if parts.path in ("", "/") else parts.path
        self.url = f"{parts.scheme}://{parts.netloc}{path}"
        self._host = parts.hostname
        self._port = parts.port or (443 if parts.scheme == "https" else 80)
        self._path = f"{path}?{parts.query}" if parts.query else path
        self._tls = ssl.create_default_context() if parts.scheme == "https" else None
        self._headers = {
            "Authorization": f"Bearer {token}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "User-Agent": f"stardust-mcp-bridge/{__version__} (streams)",
        }

    def post(self, body: bytes, headers: dict[str, str], notify: Callable[[Reply], None]) -> Reply | list[Reply] | None:
        """The server's reply, or None if it accepted the message without one. Raises RpcError.

        `notify` gets the notifications that come before the reply.
        Each message has a connection of its own and is sent once, so nothing can run twice.
        """
        with closing(self._connect()) as connection:
            try:
                connection.request("POST", self._path, body, self._headers | headers)
                response = connection.getresponse()
                is_stream = response.headers.get_content_type() == "text/event-stream"
                content = _read_stream(response, notify) if is_stream else response.read()
            except (OSError, http.client.HTTPException) as error:
                problem = f"Lost the connection to {self.url} ({jsontext.printable(str(error), 200)})."
                raise RpcError(SERVER_ERROR, f"{problem} The call may have run: check before repeating it.") from None
        return None if response.status == 202 else self._interpret(response, _json_rpc(content))

    def _connect(self) -> http.client.HTTPConnection:
        connection = (
            http.client.HTTPSConnection(self._host, self._port, timeout=_CONNECT_SECONDS, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(self._host, self._port, timeout=_CONNECT_SECONDS)
        )
        try:
            connection.connect()
        except (OSError, UnicodeError) as error:
            connection.close()
            raise RpcError(SERVER_ERROR, f"Cannot reach Stardust at {self.url}: {error}. Nothing was sent.") from None
        connection.sock.settimeout(_REPLY_SECONDS)
        return connection

    def _interpret(self, response: http.client.HTTPResponse, reply: Reply | list[Reply] | None) -> Reply | list[Reply]:
        status = response.status
        error = reply.get("error", {}) if isinstance(reply, dict) else {}
        if 300 <= status < 400:
            location = jsontext.printable(response.getheader("Location", "another address"), 200)
            advice = "The token is never sent on; if that is Stardust's address, give it to the bridge."
            raise RpcError(SERVER_ERROR, f"{self.url} redirects to {location}. {advice}")
        if status == 401:
            causes = "it is unknown, disabled or expired"
            raise RpcError(UNAUTHORIZED, f"{self.url} refused the token in STARDUST_TOKEN: {causes}.")
        # Since 2026-07-28 an unknown method has this status too.
        if status == 404 and not (error.get("code") == METHOD_NOT_FOUND and _has_id(reply)):
            causes = "MCP is switched off there (`stardust-mcp mcp enable`), or the URL is wrong"
            raise RpcError(SERVER_ERROR, f"{self.url} answered 404: {causes}.")
        if reply is None:
            answered = f"{self.url} answered HTTP {status} {jsontext.printable(response.reason)}"
            raise RpcError(SERVER_ERROR, f"{answered}, which is not an MCP reply. Check the URL and any proxy.")
        return reply


def _read_stream(response: http.client.HTTPResponse, notify: Callable[[Reply], None]) -> bytes:
    """The first message that is no notification. Stardust writes each on one line."""
    for line in response:
        if not line.startswith(b"data:") or not line.endswith(b"\n"):
            continue
        content = line.removeprefix(b"data:")
        if not (notification := _notification(content)):
            return content
        notify(notification)
    raise ConnectionError("the stream ended without a reply")


def _notification(content: bytes) -> Reply | None:
    with suppress(ValueError):
        value = jsontext.loads(content.decode())
        if isinstance(value, dict) and "method" in value and "id" not in value:
            return value
    return None


def _is_one_word(text: str) -> bool:
    return text.isascii() and text.isprintable() and " " not in text


def _has_id(reply: Reply | list[Reply] | None) -> bool:
    return isinstance(reply, dict) and reply.get("id") is not None


def _json_rpc(content: bytes) -> Reply | list[Reply] | None:
    try:
        value: Reply | list[Reply] = jsontext.loads(content.decode())
    except ValueError:
        return None
    return value if value and all(map(_is_reply, value if isinstance(value, list) else [value])) else None


def _is_reply(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and value.get("jsonrpc") == "2.0"
        and isinstance(value.get("error", value.get("result")), dict)
    )
