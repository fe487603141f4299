"""`stardust-mcp bridge URL`: stdio to HTTP, for clients that cannot send an Authorization header."""

import argparse
import os
import sys
import threading
from dataclasses import dataclass
from functools import partial

from stardust_mcp.protocol.envelope import VERSION_HEADER, headers_for
from stardust_mcp.protocol.jsonrpc import SERVER_ERROR, Message, Reply, RpcError
from stardust_mcp.protocol.revisions import Revision
from stardust_mcp.standalone.stdio import Stdio, cancelled_id, exit_on_signals, log
from stardust_mcp.standalone.upstream import Upstream

_MAX_IN_FLIGHT = 64  # beyond it, stdin is not read until there is room


@dataclass(eq=False)
class _Errand:
    line: bytes
    parsed: Message | list[Message]
    headers: dict[str, str]


class Bridge:
    def __init__(self, stdio: Stdio, upstream: Upstream) -> None:
        self._stdio = stdio
        self._upstream = upstream
        self._agreed: Revision | None = None
        self._in_flight: set[_Errand] = set()
        self._changed = threading.Condition()

    def serve(self) -> None:
        """Returns when stdin has closed and every request is answered."""
        for line, parsed in self._stdio.receive():
            if isinstance(parsed, Message) and parsed.defect and not parsed.method:
                self._stdio.send(parsed.defect.reply(parsed.id), self._agreed)
            else:
                self._forward(line, parsed)
        with self._changed:
            self._changed.wait_for(lambda: not self._in_flight)

    def _forward(self, line: bytes, parsed: Message | list[Message]) -> None:
        message = parsed if isinstance(parsed, Message) else Message()
        is_handshake = message.method == "initialize"
        agreed = {VERSION_HEADER: self._agreed.value} if self._agreed and not is_handshake else {}
        errand = _Errand(line, parsed, headers_for(message) or agreed)
        with self._changed:
            if (id := cancelled_id(message)) is not None:
                self._in_flight -= {e for e in self._in_flight if isinstance(e.parsed, Message) and e.parsed.id == id}
            self._changed.wait_for(lambda: len(self._in_flight) < _MAX_IN_FLIGHT)
            self._in_flight.add(errand)
        if not is_handshake:
            threading.Thread(target=self._run, args=(errand,), daemon=True).start()
        # Whatever follows the handshake needs its outcome, so this one is waited for.
        elif isinstance(reply := self._run(errand), dict) and "result" in reply:
            self._agreed = Revision.named(reply["result"].get("protocolVersion"))

    def _run(self, errand: _Errand) -> Reply | list[Reply] | None:
        try:
            reply = self._reply_to(errand)
            if reply:
                self._pass_on(errand, reply)
            return reply
        finally:
            with self._changed:
                self._in_flight.discard(errand)
                self._changed.notify_all()

    def _pass_on(self, errand: _Errand, message: Reply | list[Reply]) -> None:
        if errand in self._in_flight:  # or it was cancelled
            self._stdio.send(message, self._agreed)

    def _reply_to(self, errand: _Errand) -> Reply | list[Reply] | None:
        messages = errand.parsed if isinstance(errand.parsed, list) else [errand.parsed]
        ids = [message.id for message in messages if message.wants_reply]
        try:
            reply = self._upstream.post(errand.line, errand.headers, partial(self._pass_on, errand))
            if reply is None and ids:
                raise RpcError(SERVER_ERROR, f"{self._upstream.url} accepted the request but sent no reply.")
        except RpcError as error:
            log(error.message)
            reply = error.reply(None)
        if not ids:
            return None
        if not isinstance(reply, dict):
            return reply
        # A refusal at the door has no id, and a client would wait for ever for one that has.
        addressed = [reply | {"id": id} for id in ids]
        return addressed if isinstance(errand.parsed, list) else addressed[0]


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="stardust-mcp bridge",
        description="Connects a stdio MCP client to a Stardust server, with the token in STARDUST_TOKEN.",
    )
    parser.add_argument("url", metavar="URL", help="the server's MCP endpoint, such as http://127.0.0.1:6600/mcp")
    url = parser.parse_args(argv).url
    try:
        upstream = Upstream(url, os.environ.get("STARDUST_TOKEN", "").strip())
    except ValueError as error:
        log(f"cannot start the bridge: {error}")
        return 2
    exit_on_signals()
    log(f"bridging to {upstream.url}")
    Bridge(Stdio.take_over(), upstream).serve()
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
