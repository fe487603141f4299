"""The stdio transport: one JSON-RPC message a line, on streams that nothing else can touch."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator
from typing import BinaryIO

from stardust_mcp.protocol import jsonrpc
from stardust_mcp.protocol.jsonrpc import Message, Reply
from stardust_mcp.protocol.revisions import Revision

MAX_LINE_BYTES = 8 * 1024 * 1024
_SKIP_BYTES = 64 * 1024


def log(text: str) -> None:
    with contextlib.suppress(OSError):  # a client may close stderr
        os.write(2, f"[stardust-mcp] {text}\n".encode(errors="replace"))


class Stdio:
    def __init__(self, source: BinaryIO, sink: BinaryIO) -> None:
        self._source = source
        self._sink = sink
        self._writing = threading.Lock()

    @classmethod
    def take_over(cls) -> "Stdio":
        """Keeps the process's streams for the protocol: libraries and children print to stderr, and read nothing."""
        stdio = cls(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
        with open(os.devnull, "rb") as nothing:  # noqa: PTH123 - a device, and pathlib is slow to import
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        return stdio

    def receive(self) -> Iterator[tuple[bytes, Message | list[Message]]]:
        """Each line with what it says, until the client closes the stream."""
        while line := self._source.readline(MAX_LINE_BYTES + 1):
            if len(line) > MAX_LINE_BYTES and not line.endswith(b"\n"):
                yield b"", jsonrpc.invalid(f"a line is limited to {MAX_LINE_BYTES >> 20} MiB, and this one was dropped")
                while line and not line.endswith(b"\n"):
                    line = self._source.readline(_SKIP_BYTES)
            elif not line.isspace():
                yield line, jsonrpc.parse(line)

    def send(self, reply: Reply | list[Reply], revision: Revision | None) -> None:
        line = jsonrpc.encode(reply, revision) + b"\n"
        # A client that has gone has closed stdin too, which ends the process.
        with self._writing, contextlib.suppress(OSError):
            self._sink.write(line)
            self._sink.flush()


def exit_on_signals() -> None:
    """Turns a request to stop into SystemExit, so that `finally` blocks run."""
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))


def cancelled_id(message: Message) -> jsonrpc.Id:
    """The request that this message cancels, if it is such a notification."""
    id = message.params.get("requestId") if message.method == "notifications/cancelled" else None
    return id if isinstance(id, str | int | float) and not message.wants_reply else None
