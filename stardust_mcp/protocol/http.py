"""MCP over HTTP, as far as it needs no web framework: one POST body in, one status and body out."""

from dataclasses import dataclass
from typing import Any

from stardust_mcp.protocol import jsonrpc, methods
from stardust_mcp.protocol.envelope import VERSION_HEADER, HeaderLookup, revision_of
from stardust_mcp.protocol.jsonrpc import Message, Reply, RpcError
from stardust_mcp.protocol.jsontext import MAX_DEPTH
from stardust_mcp.protocol.resumable import Resumable
from stardust_mcp.protocol.revisions import Revision
from stardust_mcp.protocol.tools import ToolHost

# In the handshake revisions these come with 200, and a 404 would mean that a session has ended.
_STATUS_OF_ERROR = {jsonrpc.METHOD_NOT_FOUND: 404, jsonrpc.INVALID_PARAMS: 400}


@dataclass(frozen=True)
class HttpReply:
    status: int
    body: bytes = b""


class Exchange:
    """One POST body, parsed once. Bad input never raises: it gets its error from `answer`."""

    def __init__(
        self, body: bytes, header: HeaderLookup, *, max_depth: int = MAX_DEPTH, max_batch: int = jsonrpc.MAX_BATCH
    ) -> None:
        self._header = header
        self._agreed = header(VERSION_HEADER) or Revision.V2025_03_26
        self._revision = Revision.named(self._agreed)
        self._parsed = jsonrpc.parse(body, max_depth=max_depth, max_batch=max_batch)
        self._messages = self._parsed if isinstance(self._parsed, list) else [self._parsed]
        self.size = len(self._messages)

    def answer(self, host: ToolHost) -> Resumable[HttpReply]:
        if isinstance(self._parsed, Message):
            status, reply = yield from self._answer_one(self._parsed, host)
            return HttpReply(status, jsonrpc.encode(reply, self._revision)) if reply else HttpReply(202)
        if not (self._revision and self._revision.has_batches):
            error = methods.batch_error()
            return self.refuse(400, error.code, error.message, host)
        replies = []
        for message in self._parsed:
            _, reply = yield from self._answer_one(message, host)
            replies += [reply] if reply else []
        return HttpReply(200, jsonrpc.encode(replies)) if replies else HttpReply(202)

    def progress(self, seconds: int) -> list[bytes]:
        """The notifications that the client has asked for, while it waits for `answer`."""
        return [jsonrpc.encode(note) for message in self._messages if (note := methods.progress(message, seconds))]

    def refuse(self, status: int, code: int, message: str, host: ToolHost | None = None, **data: Any) -> HttpReply:
        """Turns the whole body away, unserved."""
        if host is not None:
            for refused in self._messages:
                methods.report_refusal(refused, message, host)
        id = self._parsed.id if isinstance(self._parsed, Message) else None
        return HttpReply(status, jsonrpc.encode(jsonrpc.error_reply(id, code, message, data or None), self._revision))

    def _answer_one(self, message: Message, host: ToolHost) -> Resumable[tuple[int, Reply | None]]:
        if message.defect:
            return 400, methods.refuse(message, message.defect, host)
        try:
            revision = revision_of(message, self._agreed, self._header)
        except RpcError as error:
            return 400, methods.refuse(message, error, host)
        if message.method == "initialize" and revision.has_handshake:
            revision = methods.negotiate(message, fallback=Revision.V2025_11_25)
        reply = yield from methods.answer(message, revision, host)
        if reply and "error" in reply and not revision.has_handshake:
            return _STATUS_OF_ERROR.get(reply["error"]["code"], 200), reply
        return 200, reply
