"""The shell code that surrounds every script, and the reader of the markers that it prints.

The exchange over `sh -s`:

1. We send one braced block. A shell runs nothing until it has the whole of it, and reads no further after it.
2. The node prints a ready marker on both streams. What came before is the login shell's or ssh's.
3. We send an empty line, then any input. Until that line is sent the script has provably not started.
4. A watchdog goes on reading our stdin, and kills the script if it closes: time-out, cancel or crash. Its marker
   then ends the output, and names what still runs. See `killing`.
5. The node stops the watchdog and prints an end marker with the exit code. We stop reading there, because a
   daemon that the script left behind may hold the streams open for ever.

Output passes through relays that go on draining after we have left, so such a daemon never meets a closed pipe.
The script itself runs in the foreground, since a background job would inherit an ignored SIGINT.
"""

import re
import secrets
from collections.abc import Callable

from stardust_mcp.remote import killing
from stardust_mcp.remote.output import Capture
from stardust_mcp.remote.shell import Script, sh

GO = b"\n"

_VALUE = re.compile(rb"\d+|%b \d+ .*" % killing.REPORT)

# The killer is a child, so that it finishes even if the script ends just then and stops the watchdog.
_WATCHDOG = """stop() { trap 'kill -s KILL 0' EXIT; sh -c 'trap "kill -s KILL 0" EXIT; eval "$_kill_all"' >&7; exit; }
trap stop USR1
echo $$
read -r _ <&3 || exit
echo
@feed@
exec >/dev/null
wait
read -r _ <&3
stop"""

_BLOCK = """{
@prologue@
exec 3<&0 4>&2 7>&1 </dev/null 2>/dev/null
_relay() { exec 6<&0; { cat || exec cat >/dev/null; } <&6 3<&- 4>&- 5>&- 6<&- 7>&- & }
_mark() { printf '\\036%s %s\\n' @token@ "$1" >&2; printf '\\036%s %s\\n' @token@ "$1"; }
{
  { _kill_all=@kill_all@ _shell=$$ _token=@token@ sh -c @watchdog@ 3<&3 7>&7 4>&- 5>&- & } | {
    exec 2>&1 >&5 3<&- 4>&- 5>&- 7>&-
    read -r _watchdog && _mark "$_watchdog" && read -r _ || exit
    (export @tracking@=@token@; eval @script@) @no_input@
    _code=$?
    kill -s KILL "$_watchdog" 2>/dev/null
    _mark "$_code"
  } | _relay >&4
} 5>&1 | _relay
exit
}
"""


def new_token() -> str:
    return secrets.token_hex(12)


def wrap(prologue: Script, script: Script, token: str, input_size: int | None) -> bytes:
    feed = sh("") if input_size is None else sh("head -c @size@ <&3 7>&- &", size=input_size)
    return sh(
        _BLOCK,
        prologue=prologue,
        token=token,
        watchdog=sh(_WATCHDOG, feed=feed).text,
        kill_all=killing.KILL_ALL.text,
        tracking=killing.TRACKING_VARIABLE,
        script=script.text,
        no_input=sh("</dev/null" if input_size is None else ""),
    ).text.encode(errors="surrogateescape")


def interrupt(watchdog_pid: int) -> Script:
    """Ends a script from another session: its watchdog cannot see stdin close behind input that nobody reads."""
    return sh("kill -s USR1 @pid@", pid=watchdog_pid)


class MarkedStream:
    """Splits stdout or stderr into what came before the ready marker, the script's output, and the end."""

    _LONGEST_VALUE = 700

    def __init__(self, token: str, write: Callable[[bytes], object]) -> None:
        self.preamble = Capture(0, "tail")
        self.values: list[int] = []  # the watchdog's pid, then the exit code
        self.survivors: tuple[str, ...] | None = None  # once the watchdog has killed the script, and looked
        self.closed = False
        self._marker = f"\x1e{token} ".encode()
        self._write = write
        self._held = b""

    @property
    def ready(self) -> bool:
        return bool(self.values)

    @property
    def exit_code(self) -> int | None:
        return self.values[1] if len(self.values) > 1 else None

    @property
    def finished(self) -> bool:
        return self.closed or self.exit_code is not None or self.survivors is not None

    def feed(self, chunk: bytes) -> None:
        data, self._held = self._held + chunk, b""
        while not self.finished:
            before, marker, rest = data.partition(self._marker)
            value, newline, after = rest.partition(b"\n")
            if not (marker and newline and _VALUE.fullmatch(value)):
                self._emit_all_but_a_partial_marker(data)
                return
            self._emit(before)
            if value.isdigit():
                self.values.append(int(value))
            else:
                self.survivors = killing.survivors(value)
            data = after

    def close(self) -> None:
        self._emit(self._held)
        self.closed = True

    def _emit_all_but_a_partial_marker(self, data: bytes) -> None:
        start = data.rfind(b"\x1e", -len(self._marker) - self._LONGEST_VALUE)
        if start >= 0 and self._marker.startswith(data[start : start + len(self._marker)]):
            data, self._held = data[:start], data[start:]
        self._emit(data)

    def _emit(self, data: bytes) -> None:
        if data:
            (self._write if self.ready else self.preamble.write)(data)
