"""The methods of MCP, the same over every transport."""

from typing import Any

from stardust_mcp import __version__
from stardust_mcp.protocol.crashes import as_failure
from stardust_mcp.protocol.envelope import CLIENT_KEY, SERVER_KEY, meta_of
from stardust_mcp.protocol.jsonrpc import (
    INVALID_PARAMS,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    Message,
    Reply,
    RpcError,
    error_reply,
    result_reply,
)
from stardust_mcp.protocol.jsontext import printable
from stardust_mcp.protocol.rendering import render_failure, render_result, render_tool
from stardust_mcp.protocol.resumable import Resumable
from stardust_mcp.protocol.revisions import SUPPORTED, Revision
from stardust_mcp.protocol.tools import DataResult, SummaryResult, ToolCall, ToolHost, UnknownTool

_SERVER_INFO = {"name": "Stardust", "version": __version__}
_CAPABILITIES = {"tools": {"listChanged": False}}
# Without a handshake, a server must declare whatever it answers, even an empty list.
_DISCOVERED_CAPABILITIES = {**_CAPABILITIES, "resources": {}, "prompts": {}}
_LIST_TOOLS = ("tools/list", "tools.list")
_EMPTY_LISTS = {
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
    "prompts/list": "prompts",
}
_ITEM_KEYS = {"resources/read": "uri", "prompts/get": "name"}
# What a token may see can change at any moment, and is nobody else's to see.
_UNCACHED = {"ttlMs": 0, "cacheScope": "private"}
_NAME_LENGTH = 128
_URI_LENGTH = 2048


def is_tool_call(message: Message) -> bool:
    return message.method in ("tools/call", "tools.call")


def negotiate(message: Message, fallback: Revision) -> Revision:
    """The answer to `initialize`: the revision asked for, if it is known and has a handshake."""
    asked = Revision.named(message.params.get("protocolVersion"))
    return asked if asked and asked.has_handshake else fallback


def answer(message: Message, revision: Revision, host: ToolHost) -> Resumable[Reply | None]:
    """The reply to a sound message, or None to a notification. For `initialize`, `revision` is the negotiated one."""
    if message.id is None:
        report_refusal(message, "A tool call needs an id; sent as a notification, it is not run.", host)
        return None
    try:
        if is_tool_call(message):
            result = render_result((yield from _call_tool(message, host)), revision)
        else:
            result = _dispatch(message, revision, host)
    except RpcError as error:
        return refuse(message, error, host)
    except Exception as error:
        failure = as_failure(error, message.method)
        is_tool_failure = is_tool_call(message) and not isinstance(failure, UnknownTool)
        if not (is_tool_failure and revision.reports_failures_as_results):
            return error_reply(message.id, failure.code, failure.message, {**failure.details, "kind": failure.kind})
        result = render_failure(failure, revision)
    if not revision.has_handshake:
        result |= {"resultType": "complete", "_meta": {SERVER_KEY: _SERVER_INFO}}
    return result_reply(message.id, result)


def refuse(message: Message, error: RpcError, host: ToolHost) -> Reply:
    report_refusal(message, error.message, host)
    return error.reply(message.id)


def batch_error() -> RpcError:
    return RpcError(INVALID_REQUEST, f"Invalid request: only revision {Revision.V2025_03_26} has batches.")


def report_refusal(message: Message, reason: str, host: ToolHost) -> None:
    """Lets the host record a tool call that will never reach it."""
    if is_tool_call(message):
        try:
            host.reject(_tool_call(message), reason)
        except Exception as error:
            as_failure(error, message.method)


def progress(message: Message, seconds: int) -> Reply | None:
    """A notification that the request still runs, if its client has asked for those."""
    token = meta_of(message).get("progressToken")
    if type(token) not in (str, int):
        return None
    params = {"progressToken": token, "progress": seconds, "message": f"Still running after {seconds} s."}
    return {"jsonrpc": "2.0", "method": "notifications/progress", "params": params}


def _call_tool(message: Message, host: ToolHost) -> Resumable[DataResult | SummaryResult]:
    call = _tool_call(message)
    if not call.name:
        raise RpcError(INVALID_PARAMS, 'tools/call needs "name", the name of a tool.', {"kind": "invalid_params"})
    result = host.call(call)
    return result if isinstance(result, DataResult | SummaryResult) else (yield from result)


def _dispatch(message: Message, revision: Revision, host: ToolHost) -> dict[str, Any]:
    method = message.method
    caching = {} if revision.has_handshake else _UNCACHED
    if method in _LIST_TOOLS:
        return {"tools": [render_tool(tool, revision) for tool in host.tools()], **caching}
    if method in _EMPTY_LISTS:
        return {_EMPTY_LISTS[method]: [], **caching}
    if method == "ping" and revision.has_handshake:
        return {}
    if method == "initialize" and revision.has_handshake:
        host.greet(_name_in(message.params.get("clientInfo")))
        introduction = {"capabilities": _CAPABILITIES, "instructions": host.instructions}
        return {"protocolVersion": revision.value, "serverInfo": _SERVER_INFO, **introduction}
    if method == "server/discover" and not revision.has_handshake:
        introduction = {"capabilities": _DISCOVERED_CAPABILITIES, "instructions": host.instructions}
        return {"supportedVersions": SUPPORTED, **introduction, **caching}
    if method in _ITEM_KEYS and not revision.has_handshake:
        key = _ITEM_KEYS[method]
        wanted = {key: printable(str(message.params.get(key, "")), _URI_LENGTH)}
        raise RpcError(INVALID_PARAMS, "Not found: this server has only tools.", wanted)
    raise RpcError(METHOD_NOT_FOUND, f"Method not found: {printable(method)}")


def _tool_call(message: Message) -> ToolCall:
    client_name = _name_in(meta_of(message).get(CLIENT_KEY))
    return ToolCall(_name_in(message.params), message.params.get("arguments"), client_name)


def _name_in(holder: object) -> str:
    name = holder.get("name") if isinstance(holder, dict) else None
    return printable(name, _NAME_LENGTH) if isinstance(name, str) else ""
