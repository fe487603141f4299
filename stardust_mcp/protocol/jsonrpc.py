"""JSON-RPC 2.0: reading messages and writing replies."""

import math
from dataclasses import dataclass, field
from typing import Any

from stardust_mcp.protocol import jsontext
from stardust_mcp.protocol.revisions import Revision

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
SERVER_ERROR = -32000
UNAUTHORIZED = -32001
HEADER_MISMATCH = -32020
UNSUPPORTED_REVISION = -32022

MAX_BATCH = 32

Id = str | int | float | None
Reply = dict[str, Any]


class RpcError(Exception):
    """A message that cannot be served, whichever tool it names."""

    def __init__(self, code: int, message: str, data: object = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.data = data

    def reply(self, id: Id) -> Reply:
        return error_reply(id, self.code, self.message, self.data)


@dataclass(slots=True)
class Message:
    """A request, a notification (no id), or something malformed, with as much of it as could be read."""

    id: Id = None
    method: str = ""
    params: dict[str, Any] = field(default_factory=dict)
    defect: RpcError | None = None

    @property
    def wants_reply(self) -> bool:
        return self.id is not None or self.defect is not None


def parse(data: bytes, *, max_depth: int = jsontext.MAX_DEPTH, max_batch: int = MAX_BATCH) -> Message | list[Message]:
    """One message or a batch. Never raises: bad input gives a message with a defect."""
    try:
        value = jsontext.loads(data.decode("utf-8-sig"))
    except ValueError as error:
        return Message(defect=RpcError(PARSE_ERROR, f"Parse error: {error}"))
    # Counting brackets spares nearly every message the walk.
    depth_limit = max_depth if data.count(b"{") + data.count(b"[") > max_depth else None
    if not isinstance(value, list):
        return _read(value, depth_limit)
    if not 0 < len(value) <= max_batch:
        return invalid(f"a batch holds 1 to {max_batch} messages, and this one has {len(value)}")
    return [_read(item, depth_limit) for item in value]


def invalid(reason: str, id: Id = None, method: str = "", params: dict[str, Any] | None = None) -> Message:
    return Message(id, method, params or {}, RpcError(INVALID_REQUEST, f"Invalid request: {reason}."))


def _read(value: object, max_depth: int | None) -> Message:
    if not isinstance(value, dict):
        return invalid("a message must be a JSON object")
    id, method, params = value.get("id"), value.get("method"), value.get("params")
    if method is None and ("result" in value or "error" in value):
        return Message()  # a response, which is never answered
    has_bad_id = "id" in value and not _is_id(id)
    if has_bad_id:
        id = None
    if not isinstance(method, str):
        return invalid('"method" must be a string', id)
    if not isinstance(params, dict) and params not in (None, []):
        return invalid('"params" must be an object', id, method)
    params = params or {}
    if max_depth is not None and jsontext.is_deeper_than(max_depth, value):
        shallow = {key: item for key, item in params.items() if isinstance(item, str)}
        return invalid(f"the JSON is nested more than {max_depth} levels deep", id, method, shallow)
    if has_bad_id:
        return invalid('"id" must be a string or a number', None, method, params)
    if value.get("jsonrpc") != "2.0":
        return invalid('"jsonrpc" must be "2.0"', id, method, params)
    return Message(id, method, params)


def _is_id(id: object) -> bool:
    """Whether a reply could carry it back unchanged."""
    if isinstance(id, str):
        return id.isascii() or id.encode(errors="replace").decode() == id
    return type(id) is int or (isinstance(id, float) and math.isfinite(id))


def result_reply(id: Id, result: dict[str, Any]) -> Reply:
    return {"jsonrpc": "2.0", "id": id, "result": result}


def error_reply(id: Id, code: int, message: str, data: object = None) -> Reply:
    error: dict[str, Any] = {"code": code, "message": message}
    if data is not None:
        error["data"] = data
    return {"jsonrpc": "2.0", "id": id, "error": error}


def encode(reply: Reply | list[Reply], revision: Revision | None = None) -> bytes:
    """One line of JSON. A lone surrogate becomes `?`, since strict clients drop a message that escapes one."""
    if revision and revision.has_errors_without_id and isinstance(reply, dict) and reply.get("id") is None:
        reply = {key: value for key, value in reply.items() if key != "id"}  # its schema forbids JSON-RPC's null
    return jsontext.dumps(reply).encode(errors="replace")
