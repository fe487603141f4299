"""One client's session: requests are served in order, while `ping` and cancellations get through at once."""

import queue
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from stardust_mcp.protocol import methods
from stardust_mcp.protocol.envelope import revision_of
from stardust_mcp.protocol.jsonrpc import Message, Reply, RpcError
from stardust_mcp.protocol.resumable import finish
from stardust_mcp.protocol.revisions import Revision
from stardust_mcp.protocol.tools import ToolHost
from stardust_mcp.standalone.stdio import Stdio, cancelled_id, log

_DEFAULT_REVISION = Revision.V2024_11_05
_MAX_WAITING = 256  # beyond it, stdin is not read until there is room
_STOP_SECONDS = 5


@dataclass(eq=False)
class _Request:
    message: Message
    revision: Revision
    cancel: threading.Event = field(default_factory=threading.Event)


class Session:
    def __init__(self, stdio: Stdio, host_for: Callable[[threading.Event], ToolHost]) -> None:
        """`host_for` gives the host of one request, whose work must stop when the event is set."""
        self._stdio = stdio
        self._host_for = host_for
        self._agreed = _DEFAULT_REVISION
        self._waiting: queue.Queue[_Request | list[_Request] | None] = queue.Queue(_MAX_WAITING)
        self._unanswered: set[_Request] = set()

    def serve(self) -> None:
        """Returns when stdin has closed and every request is answered. If interrupted, it cancels them first."""
        finished = threading.Event()
        threading.Thread(target=self._work, args=(finished,), name="tools", daemon=True).start()
        try:
            for _, parsed in self._stdio.receive():
                self._accept(parsed)
            self._waiting.put(None)
            finished.wait()
        finally:
            if not finished.is_set():
                for request in self._unanswered.copy():
                    request.cancel.set()
                self._waiting.put(None)
                finished.wait(_STOP_SECONDS)

    def _accept(self, parsed: Message | list[Message]) -> None:
        if isinstance(parsed, list) and self._agreed.has_batches:
            batch = [self._admit(message) for message in parsed]
            self._unanswered.update(batch)
            self._waiting.put(batch)
            return
        request = self._admit(Message(defect=methods.batch_error()) if isinstance(parsed, list) else parsed)
        message = request.message
        has_turn = not self._unanswered and not methods.is_tool_call(message)
        if has_turn or message.method == "ping" or not message.wants_reply:
            if reply := self._answer(request):
                self._stdio.send(reply, self._agreed)
        else:
            self._unanswered.add(request)
            self._waiting.put(request)

    def _admit(self, message: Message) -> _Request:
        """Does what cannot wait for the message's turn: settling its revision, and cancelling."""
        revision = self._agreed
        try:
            revision = revision_of(message, self._agreed)
        except RpcError as error:
            message.defect = message.defect or error
        if message.method == "initialize" and revision.has_handshake and not message.defect:
            revision = self._agreed = methods.negotiate(message, fallback=_DEFAULT_REVISION)
        elif message.method == "notifications/initialized":
            log(f"client initialized, revision {self._agreed}")
        elif (id := cancelled_id(message)) is not None:
            for request in self._unanswered.copy():
                if request.message.id == id:
                    request.cancel.set()
        return _Request(message, revision)

    def _work(self, finished: threading.Event) -> None:
        while (turn := self._waiting.get()) is not None:
            requests = turn if isinstance(turn, list) else [turn]
            try:
                if replies := [reply for request in requests if (reply := self._answer(request))]:
                    self._stdio.send(replies if isinstance(turn, list) else replies[0], self._agreed)
            except Exception as error:
                log(f"could not send a reply: {error!r}")
            self._unanswered.difference_update(requests)
        finished.set()

    def _answer(self, request: _Request) -> Reply | None:
        if request.cancel.is_set():
            return None
        host, message = self._host_for(request.cancel), request.message
        if message.defect:
            return methods.refuse(message, message.defect, host)
        reply = finish(methods.answer(message, request.revision, host))
        return None if request.cancel.is_set() else reply
