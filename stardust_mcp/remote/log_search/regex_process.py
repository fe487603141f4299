"""Matches a caller's regular expression in a process of its own, since a thread that backtracks cannot be stopped."""

import marshal
import re
import subprocess
import sys
import threading
import time
from contextlib import suppress

from stardust_mcp.protocol.failures import InvalidParams, TimedOut

_CPU_SECONDS = 2  # for one batch of lines; an ordinary expression needs a thousandth of that
_MEMORY_BYTES = 1 << 30

# The timer's signal has no handler, and so ends the process, whatever has become of its parent.
_PROGRAM = """
import contextlib, marshal, re, resource, signal, sys
seconds, memory = float(sys.argv[1]), int(sys.argv[2])
with contextlib.suppress(ValueError, OSError):
    resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
while True:
    expression, flags, lines = marshal.loads(marshal.load(sys.stdin.buffer))
    signal.setitimer(signal.ITIMER_PROF, seconds)
    search = re.compile(expression, flags).search
    print(*(index for index, line in enumerate(lines) if search(line)), flush=True)
"""


class ExpressionTooSlow(InvalidParams):
    def __init__(self) -> None:
        super().__init__(
            f"grep backtracks too much: it needed over {_CPU_SECONDS} s for a few lines. "
            "Avoid a repeat inside a repeat, as in (a+)+, and several .* in a row.",
            field="grep",
        )


class RegexProcess:
    """Starts at the first match. Threads take turns."""

    def __init__(self, expression: re.Pattern[str]) -> None:
        self._expression = expression
        self._turn = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def matches(self, lines: list[str], deadline: float) -> list[int]:
        """The indexes of the lines that match."""
        if not self._turn.acquire(timeout=max(deadline - time.monotonic(), 0)):
            raise TimedOut("The time was up.")
        try:
            answer = self._ask(marshal.dumps((self._expression.pattern, self._expression.flags, lines)))
        finally:
            self._turn.release()
        if not answer.endswith(b"\n"):
            raise ExpressionTooSlow
        return [int(index) for index in answer.split()]

    def close(self) -> None:
        if self._process:
            self._process.kill()
            with self._turn, suppress(BrokenPipeError), self._process:
                pass  # closes its pipes, and waits for it

    def _ask(self, request: bytes) -> bytes:
        if self._process is None:
            argv = [sys.executable, "-I", "-S", "-c", _PROGRAM, str(_CPU_SECONDS), str(_MEMORY_BYTES)]
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        try:
            requests.write(marshal.dumps(request))  # as one string of bytes, which the other side reads at once
            requests.flush()
        except BrokenPipeError:
            return b""
        return answers.readline()
