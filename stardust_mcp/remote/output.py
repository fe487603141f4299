"""What a script printed: kept in bounded memory, redacted, and only then cut."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

from stardust_mcp.protocol.failures import Failed, TimedOut

Keep = Literal["head", "tail", "both"]
Redact = Callable[[str], str]

KILLED = "was killed"
# Kept beyond a limit so that a secret lying across the cut is still seen whole.
MARGIN = 65536
# In the words of sudo, of its old versions, and of sudo-rs.
_SUDO_WANTS_A_PASSWORD = re.compile(
    r"sudo(-rs)?: ((a password|a terminal|interactive authentication) is required|no tty present)",
    re.IGNORECASE,
)


class Sink(Protocol):
    def write(self, chunk: bytes, /) -> object: ...


@dataclass(frozen=True)
class Output:
    text: str = ""
    total_bytes: int = 0
    truncated: bool = False
    rest: str = ""  # where both ends are kept: what follows `text`, less a middle that it names as cut


@dataclass(frozen=True, kw_only=True)
class Completed:
    exit_code: int | None = None
    timed_out: bool = False
    cancelled: bool = False
    lost: bool = False  # the connection broke after the start, so the outcome is unknown
    # After a time-out or a cancel: what the node saw still running, as "pid (name)". None if it did not say.
    survivors: tuple[str, ...] | None = ()
    stdout: Output = Output()
    stderr: Output = Output()
    duration_ms: int = 0
    channel: str = ""

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    @property
    def kill_outcome(self) -> str:
        """What became of a script that timed out or was cancelled. It ends a sentence that starts with "It"."""
        if self.survivors is None:
            return "may still be running, since the node did not confirm the kill"
        if self.survivors:
            return f"left processes behind. Still running: {', '.join(self.survivors)}"
        return KILLED

    @property
    def hint(self) -> str:
        """Advice for a failure that has a well-known cause, else nothing."""
        if not self.ok and _SUDO_WANTS_A_PASSWORD.search(self.stderr.text):
            return " sudo wants a password, and none is ever sent: give this user a NOPASSWD rule for the command."
        return ""

    def check(self, doing: str) -> "Completed":
        """This result if the script succeeded. Otherwise a failure that starts "Could not <doing>"."""
        if self.ok:
            return self
        left = "" if self.survivors == () else f" It {self.kill_outcome}."
        if self.timed_out:
            raise TimedOut(f"Could not {doing}: timed out after {self.duration_ms / 1000:.0f} s.{left}")
        if self.cancelled:
            raise Failed(f"Could not {doing}: cancelled.{left}")
        if self.lost:
            raise Failed(f"Could not {doing}: the connection was lost, so the outcome is unknown.")
        said = (self.stderr.text.strip() or self.stdout.text.strip())[-1000:] or f"exit code {self.exit_code}"
        raise Failed(f"Could not {doing}: {said.rstrip('.')}.{self.hint}", exit_code=self.exit_code)


def decode(data: bytes | bytearray) -> str:
    """Text that JSON and PostgreSQL both accept."""
    return data.decode(errors="replace").replace("\0", "\ufffd")


def cut(text: str, max_bytes: int, keep: Keep) -> str:
    data = text.encode()
    return (data[:max_bytes] if keep != "tail" else data[max(len(data) - max_bytes, 0) :]).decode(errors="ignore")


class Capture:
    """One end of a stream of any length, or both."""

    def __init__(self, max_bytes: int, keep: Keep = "head") -> None:
        self.max_bytes = max_bytes
        self.keep = keep
        self.total = 0
        self.data = bytearray()
        self._end = Capture(MARGIN, "tail") if keep == "both" else None

    def write(self, chunk: bytes) -> None:
        room = self.max_bytes + MARGIN
        self.total += len(chunk)
        if self._end:
            self._end.write(chunk)
        if self.keep != "tail":
            self.data += chunk[: room - len(self.data)]
        else:
            self.data += chunk
            del self.data[:-room]

    def output(self, redact: Redact) -> Output:
        data = bytes(self.data)
        total = self.total
        text = redact(decode(data))
        overflowed = total > self.max_bytes + MARGIN
        if overflowed:
            # The far edge of the margin may itself split a secret, and redaction may shrink the text enough to
            # bring that edge into view. So keep only what reads the same with the margin and without it.
            step = -1 if self.keep == "tail" else 1
            inner = redact(decode(data[::step][: self.max_bytes][::step]))
            text = _shared_start(inner[::step], text[::step])[::step]
        shown = cut(text, self.max_bytes, self.keep)
        rest = text[len(shown) :] if self._end else ""
        if self._end and overflowed:
            end = self._end.output(redact).text
            rest = f"\n[… about {total - self.max_bytes - MARGIN} bytes cut …]\n{end}"
        return Output(shown, total, overflowed or len(shown) < len(text), rest)


def _shared_start(short: str, long: str) -> str:
    return short if long.startswith(short) else os.path.commonprefix([short, long])  # noqa: RUF071 (not paths)
