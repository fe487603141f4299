"""Matches a regular expression in a process of its own, since a thread that backtracks cannot be stopped."""

import marshal
import subprocess
import sys
import threading
import time
from contextlib import suppress

from stardust_mcp.protocol.failures import TimedOut

_MEMORY_BYTES = 1 << 30

# The timer's signal has no handler, and so ends the process, whatever has become of its parent.
_PROGRAM = """
import contextlib, marshal, re, resource, signal, sys
seconds, memory = float(sys.argv[1]), int(sys.argv[2])
with contextlib.suppress(ValueError, OSError):
    resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
while True:
    expression, flags, method, lines = marshal.loads(marshal.load(sys.stdin.buffer))
    signal.setitimer(signal.ITIMER_PROF, seconds)
    match = getattr(re.compile(expression, flags), method)
    print(*(index for index, line in enumerate(lines) if match(line)), flush=True)
"""


class TooSlow(Exception):
    """The expression used up its CPU time."""


class RegexProcess:
    """Starts at the first match. Threads take turns. Close it."""

    def __init__(self, expression: str, flags: int, *, cpu_seconds: float, whole: bool = False) -> None:
        """`cpu_seconds` is for one call of `matches`. With `whole`, the expression must match all of a line."""
        self._request = (expression, int(flags), "fullmatch" if whole else "search")
        self._cpu_seconds = cpu_seconds
        self._turn = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def matches(self, lines: list[str], deadline: float | None = None) -> list[int]:
        """The indexes of the lines that match. `deadline` bounds the wait for other threads."""
        if not self._turn.acquire(timeout=-1 if deadline is None else max(deadline - time.monotonic(), 0)):
            raise TimedOut("The time was up.")
        try:
            answer = self._ask(marshal.dumps((*self._request, lines)))
        finally:
            self._turn.release()
        if not answer.endswith(b"\n"):
            raise TooSlow
        return [int(index) for index in answer.split()]

    def close(self) -> None:
        if self._process:
            self._process.kill()
            with self._turn, suppress(BrokenPipeError), self._process:
                pass  # closes its pipes, and waits for it

    def _ask(self, request: bytes) -> bytes:
        if self._process is None:
            argv = [sys.executable, "-I", "-S", "-c", _PROGRAM, str(self._cpu_seconds), str(_MEMORY_BYTES)]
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
