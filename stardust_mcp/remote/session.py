"""One script in one child process: our side of the exchange that `wrapper` describes."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import BinaryIO

from stardust_mcp.remote import wrapper
from stardust_mcp.remote.child import Child
from stardust_mcp.remote.shell import Script

_CHUNK = 262144
_CANCEL_CHECK = 0.1
_GRACE = 1.0
_KILL_REPORT = 4.0  # within the time that the platform gives an action to report after its time-out


@dataclass(frozen=True)
class Input:
    file: BinaryIO
    size: int


class Session:
    """A thread serves each stream, since Windows cannot wait on several pipes at once."""

    def __init__(
        self,
        child: Child,
        prologue: Script,
        script: Script,
        stdin: Input | None,
        stdout: Callable[[bytes], object],
        stderr: Callable[[bytes], object],
        cancel: threading.Event | None,
    ) -> None:
        token = wrapper.new_token()
        self.out = wrapper.MarkedStream(token, stdout)
        self.err = wrapper.MarkedStream(token, stderr)
        self.error: Exception | None = None  # raised by the caller's own source or sink
        self.started = False
        self._child = child
        self._stdin = stdin
        self._cancel = cancel
        self._changed = threading.Event()
        self._threads: list[threading.Thread] = []
        self._spawn(self._send_block, prologue, script, token)
        self._spawn(self._read, 1, self.out)
        self._spawn(self._read, 2, self.err)

    def wait_ready(self, deadline: float) -> bool:
        self._wait(lambda: self.out.ready or self.out.closed, deadline, self._cancel)
        if self.out.closed:
            self._wait(lambda: self.err.closed, time.monotonic() + _GRACE)  # it says why
        return self.out.ready and not self.out.closed

    def start(self) -> None:
        self.started = True
        if self._stdin:
            self._spawn(self._send_input, self._stdin)
        else:
            self._send(wrapper.GO)

    def wait_end(self, deadline: float) -> bool:
        """Whether the script, or the connection, ended before the deadline."""
        return self._wait(
            lambda: self.error is not None or self.out.closed or (self.out.finished and self.err.finished),
            deadline,
            self._cancel,
        )

    def abort(self, interrupt: Callable[[], None]) -> None:
        """Have the watchdog kill the script, and wait for its report. `interrupt` reaches it behind unread input."""
        give_up = time.monotonic() + _KILL_REPORT
        self._child.close_input()
        if self._stdin and not self._wait(lambda: self.out.finished, time.monotonic() + _GRACE):
            interrupt()
        if self._wait(lambda: self.out.finished or self.error is not None, give_up):
            self._wait(lambda: self.err.finished, min(give_up, time.monotonic() + _GRACE))

    def close(self) -> None:
        self._child.kill()
        for thread in self._threads:
            thread.join(_GRACE * 5)
        self._child.close()

    def _wait(self, done: Callable[[], bool], deadline: float, cancel: threading.Event | None = None) -> bool:
        while True:
            self._changed.clear()
            if done():
                return True
            left = deadline - time.monotonic()
            if left <= 0 or (cancel and cancel.is_set()):
                return False
            self._changed.wait(min(left, _CANCEL_CHECK) if cancel else left)

    def _spawn(self, work: Callable[..., None], *arguments: object) -> None:
        def guarded() -> None:
            try:
                work(*arguments)
            except Exception as error:
                self.error = error
                self._changed.set()

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        self._threads.append(thread)

    def _read(self, number: int, stream: wrapper.MarkedStream) -> None:
        while not stream.finished:
            markers = len(stream.values)
            if chunk := self._child.read(number):
                stream.feed(chunk)
            else:
                stream.close()
            if stream.finished or len(stream.values) > markers:
                self._changed.set()

    def _send_block(self, prologue: Script, script: Script, token: str) -> None:
        self._send(wrapper.wrap(prologue, script, token, self._stdin.size if self._stdin else None))

    def _send_input(self, stdin: Input) -> None:
        left = stdin.size
        listening = self._send(wrapper.GO)
        while listening and left:
            chunk = stdin.file.read(min(left, _CHUNK))
            if not chunk:
                raise OSError(f"the input ended {left} bytes early")
            left -= len(chunk)
            listening = self._send(chunk)

    def _send(self, data: bytes) -> bool:
        try:
            self._child.write(data)
        except (OSError, ValueError):  # the far end has gone, and the readers will learn why
            return False
        return True
