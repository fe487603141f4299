"""The HTTP side of /mcp: who may speak, how much, and how often."""

import logging
import re
from collections.abc import Callable
from functools import partial

from django.conf import settings
from django.core.exceptions import DisallowedHost
from django.db import Error as DatabaseError
from django.http import HttpRequest, HttpResponse

from stardust_mcp.access.principal import McpIsOff, TokenPrincipal, Unauthenticated, authenticate
from stardust_mcp.access.rate_limit import count_calls, retry_after
from stardust_mcp.audit.attempts import count_failure
from stardust_mcp.core import counters
from stardust_mcp.core.addresses import caller_address, public_url
from stardust_mcp.core.parking import client_of
from stardust_mcp.endpoint.tools import McpTools
from stardust_mcp.protocol import jsonrpc
from stardust_mcp.protocol.failures import Busy, Failed, Forbidden
from stardust_mcp.protocol.http import Exchange, HttpReply
from stardust_mcp.protocol.resumable import Resumable
from stardust_mcp.protocol.revisions import Revision

_SMALL_BODY = 64 * 1024
# Earlier releases of the bridge accept event streams, and cannot read them. Later ones add "(streams)".
_JSON_ONLY_BRIDGE = re.compile(r"stardust-mcp-bridge/\S+")

log = logging.getLogger(__name__)


def mcp(
    request: HttpRequest, authenticate: Callable[[str, str], TokenPrincipal] = authenticate
) -> Resumable[HttpResponse]:
    address = caller_address(request)
    scheme, _, secret = request.META.get("HTTP_AUTHORIZATION", "").strip().partition(" ")
    find_token = partial(authenticate, secret.strip() if scheme.lower() == "bearer" else "", address)
    try:
        return (yield from _serve(request, find_token, address))
    except McpIsOff:
        return HttpResponse("Not found\n", status=404, content_type="text/plain")
    except Unauthenticated as refusal:
        count_failure(address, refusal.message)
        return _refuse_foreign(request) or _refuse_unauthenticated(request, refusal)
    except DatabaseError as error:
        log.error("A request to /mcp was refused, since the database failed: %s", error)
        reply = _error(
            request, 503, Failed.code, "The server's database is unavailable. Nothing was done.", Failed.kind
        )
        return _respond(reply, {"Retry-After": "5"})


def _serve(request: HttpRequest, find_token: Callable[[], TokenPrincipal], address: str) -> Resumable[HttpResponse]:
    token = find_token()
    if refusal := _refuse_foreign(request):
        return refusal
    if request.method != "POST":
        return _respond(_error(request, 405, jsonrpc.INVALID_REQUEST, "/mcp takes POST only."), {"Allow": "POST"})
    limit = settings.STARDUST_MAX_BODY_BYTES
    if _length(request) > limit:
        message = f"The body is larger than {limit} bytes (STARDUST_MAX_BODY_BYTES)."
        return _respond(_error(request, 413, jsonrpc.INVALID_REQUEST, message))
    exchange, client = _read(request), client_of(request)
    user_agent = request.META.get("HTTP_USER_AGENT", "")
    tools = McpTools(token, public_url(request), address, user_agent, find_token, client, is_batch=exchange.size > 1)
    if count_calls(token, exchange.size, address):
        if client and _reads_streams(request.META.get("HTTP_ACCEPT", ""), user_agent):
            client.progress = exchange.progress
        return _respond((yield from exchange.answer(tools)))
    wait = retry_after(token)
    message = f"This token is limited to {token.rate} calls a minute (its rate). Try again in {wait} s."
    reply = exchange.refuse(429, Busy.code, message, tools.throttled(), kind=Busy.kind, retry_after=wait)
    return _respond(reply, {"Retry-After": str(wait)})


def _reads_streams(accept: str, user_agent: str) -> bool:
    return "text/event-stream" in accept.lower() and not _JSON_ONLY_BRIDGE.fullmatch(user_agent)


def _refuse_foreign(request: HttpRequest) -> HttpResponse | None:
    """Keeps out a web page that a browser was led to, also by way of DNS rebinding."""
    try:
        host = request.get_host()
    except DisallowedHost:
        return _respond(
            _error(request, 400, jsonrpc.INVALID_REQUEST, "This Host is not allowed. Set STARDUST_URL to it.")
        )
    origin = request.META.get("HTTP_ORIGIN")
    if origin is None or origin.lower() in (f"{request.scheme}://{host}".lower(), *settings.STARDUST_ALLOWED_ORIGINS):
        return None
    message = "This Origin is not allowed (STARDUST_ALLOWED_ORIGINS)."
    return _respond(_error(request, 403, Forbidden.code, message, Forbidden.kind))


def _refuse_unauthenticated(request: HttpRequest, refusal: Unauthenticated) -> HttpResponse:
    if _length(request) <= _SMALL_BODY:  # worth parsing for its id, by which a client matches the reply
        reply = _read(request).refuse(401, refusal.code, refusal.message, kind=refusal.kind)
    else:
        reply = _error(request, 401, refusal.code, refusal.message, refusal.kind)
    return _respond(reply, {"WWW-Authenticate": "Bearer"})


def _length(request: HttpRequest) -> int:
    return int(request.META.get("CONTENT_LENGTH") or 0)


def _read(request: HttpRequest) -> Exchange:
    def header(name: str) -> str | None:
        value: str | None = request.META.get("HTTP_" + name.upper().replace("-", "_"))
        return value

    depth, batch = settings.STARDUST_MAX_JSON_DEPTH, settings.STARDUST_MAX_BATCH
    return Exchange(request.read(), header, max_depth=depth, max_batch=batch)


def _error(request: HttpRequest, status: int, code: int, message: str, kind: str | None = None) -> HttpReply:
    reply = jsonrpc.error_reply(None, code, message, kind and {"kind": kind})
    return HttpReply(status, jsonrpc.encode(reply, Revision.named(request.META.get("HTTP_MCP_PROTOCOL_VERSION"))))


def _respond(reply: HttpReply, headers: dict[str, str] | None = None) -> HttpResponse:
    if reply.status >= 400:
        counters.add(f"refusal {reply.status}")
    headers = {"Content-Length": str(len(reply.body)), **(headers or {})}
    return HttpResponse(reply.body, status=reply.status, content_type="application/json", headers=headers)
