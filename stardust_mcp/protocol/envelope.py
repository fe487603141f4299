"""What a request says about itself: its revision and client in `_meta`, and their copies in HTTP headers."""

import binascii
from collections.abc import Callable
from typing import Any

from stardust_mcp.protocol.jsonrpc import HEADER_MISMATCH, INVALID_PARAMS, UNSUPPORTED_REVISION, Message, RpcError
from stardust_mcp.protocol.jsontext import excerpt, printable
from stardust_mcp.protocol.revisions import SUPPORTED, Revision

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
CLIENT_KEY = "io.modelcontextprotocol/clientInfo"
SERVER_KEY = "io.modelcontextprotocol/serverInfo"

VERSION_HEADER = "MCP-Protocol-Version"

HeaderLookup = Callable[[str], str | None]

_NAMED_BY = {"tools/call": "name", "tools.call": "name", "prompts/get": "name", "resources/read": "uri"}
_WRAP_START, _WRAP_END = "=?base64?", "?="


def meta_of(message: Message) -> dict[str, Any]:
    meta = message.params.get("_meta")
    return meta if isinstance(meta, dict) else {}


def revision_of(message: Message, agreed: str, header: HeaderLookup | None = None) -> Revision:
    """The revision to answer in: the request's own, else the one `agreed` outside it. Raises RpcError."""
    meta = meta_of(message)
    if message.id is None:
        return _supported(agreed)  # no revision asks anything of a notification's envelope
    if VERSION_KEY not in meta:
        revision = _supported(agreed)
        if revision.has_handshake and message.method != "server/discover":
            return revision
    if not isinstance(meta.get(VERSION_KEY), str):
        raise RpcError(INVALID_PARAMS, f'params._meta must have "{VERSION_KEY}", a string.')
    if not isinstance(meta.get(CAPABILITIES_KEY), dict):
        raise RpcError(INVALID_PARAMS, f'params._meta must have "{CAPABILITIES_KEY}", an object.')
    if header is not None:
        _check_headers(message, header)
    return _supported(meta[VERSION_KEY])


def _supported(date: str) -> Revision:
    if revision := Revision.named(date):
        return revision
    data = {"supported": SUPPORTED, "requested": printable(date)}
    raise RpcError(UNSUPPORTED_REVISION, f"Unsupported protocol version {excerpt(date)}.", data)


def _mirrored(message: Message) -> dict[str, str]:
    """The values of the body that headers must repeat, by header."""
    values = {
        VERSION_HEADER: meta_of(message).get(VERSION_KEY),
        "Mcp-Method": message.method,
        "Mcp-Name": message.params.get(_NAMED_BY[message.method]) if message.method in _NAMED_BY else None,
    }
    return {name: value for name, value in values.items() if isinstance(value, str)}


def _check_headers(message: Message, header: HeaderLookup) -> None:
    for name, expected in _mirrored(message).items():
        sent = header(name)
        if sent is None:
            raise RpcError(HEADER_MISMATCH, f"Header mismatch: {name} is missing; the body says {excerpt(expected)}.")
        if (_unwrap(sent) if name == "Mcp-Name" else sent) != expected:
            problem = f"{name} is {excerpt(sent)}, but the body says {excerpt(expected)}"
            raise RpcError(HEADER_MISMATCH, f"Header mismatch: {problem}.")


def headers_for(message: Message) -> dict[str, str]:
    """The headers that a client sends with a message that names its own revision; none for any other."""
    if VERSION_KEY not in meta_of(message):
        return {}
    return {name: _wrap(value) for name, value in _mirrored(message).items()}


def _is_wrapped(value: str) -> bool:
    return value.startswith(_WRAP_START) and value.endswith(_WRAP_END)


def _wrap(value: str) -> str:
    if value.isascii() and value.isprintable() and value == value.strip() and not _is_wrapped(value):
        return value
    return _WRAP_START + binascii.b2a_base64(value.encode(errors="replace"), newline=False).decode() + _WRAP_END


def _unwrap(value: str) -> str | None:
    if not _is_wrapped(value):
        return value
    try:
        return binascii.a2b_base64(value[len(_WRAP_START) : -len(_WRAP_END)], strict_mode=True).decode()
    except ValueError:
        return None
