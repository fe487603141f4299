"""Listing and signalling processes."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from stardust_mcp.protocol.failures import Failed, Forbidden, InvalidParams
from stardust_mcp.remote.connector import Connector
from stardust_mcp.remote.output import cut
from stardust_mcp.remote.sections import sudo
from stardust_mcp.remote.shell import Script, sh
from stardust_mcp.remote.target import Target

SIGNALS = ("TERM", "KILL", "HUP", "INT", "QUIT", "USR1", "USR2", "STOP", "CONT", "ABRT", "WINCH")
_MEANT_TO_END = ("TERM", "KILL", "INT", "QUIT", "ABRT")
_SECONDS_TO_END = 3
_PORTABLE_NUMBERS = {"1": "HUP", "2": "INT", "3": "QUIT", "6": "ABRT", "9": "KILL", "15": "TERM"}
_MAX_PID = 2**31 - 1  # beyond it, some shells wrap round to -1: every process
_MAX_TABLE = 16 << 20
_MAX_COMMAND = 1000

# BusyBox has no percentages, so they are worked out as procps does: CPU time over age, resident over total memory.
# Many of its builds have no times either. /proc has them, in hundredths of a second.
_EVERY_PROCESS = r"""ps -ww -A -o pgid= -o pid= -o user:32= -o pcpu= -o pmem= -o etime= -o @column@= 2>/dev/null ||
ps -ww -A -o pgid= -o pid= -o user= -o pcpu= -o pmem= -o etime= -o @column@= 2>/dev/null || {
  table=$(ps -o pgid,pid,user,rss,@column@) || exit
  read -r _ memory _ </proc/meminfo
  read -r uptime _ </proc/uptime
  printf '%s\n' "$table" | awk -v memory="$memory" -v uptime="$uptime" 'NR > 1 {
    file = "/proc/" $2 "/stat"; found = (getline stat <file); close(file)
    if (found <= 0 || !sub(/.*\) /, "", stat)) next
    split(stat, field, " ")
    age = uptime - field[20] / 100; age = age > 0 ? age : 0
    cpu = age ? (field[12] + field[13]) / age : 0
    resident = $4 * ($4 ~ /g/ ? 1048576 : $4 ~ /m/ ? 1024 : 1)
    elapsed = sprintf("%02d:%02d", age % 3600 / 60, age % 60)
    if (age >= 3600) elapsed = sprintf("%02d:%s", age % 86400 / 3600, elapsed)
    if (age >= 86400) elapsed = sprintf("%d-%s", age / 86400, elapsed)
    $4 = sprintf("%.1f %.1f %s", cpu, 100 * resident / memory, elapsed)
    print
  }'
}"""
# Our own group is left out: ps has run for an instant and was busy for all of it, so it would top the list.
_TABLE = r"""{ every=$(@every_process@) && printf '%s\n' "$every" | awk -v shell=$$ '
  { group[NR] = $1; if ($2 == shell) ours = $1; sub(/^ *[0-9]+ /, ""); row[NR] = $0 }
  END { for (n = 1; n <= NR; n++) if (!ours || group[n] != ours) print row[n] }'; }"""
_ROW = re.compile(r"\s*(\d+)\s+(\S+)\s+(\d+\.?\d*)\s+(\d+\.?\d*)\s+(\S+)\s+(.*)", re.ASCII)
_KILL = r"""ps -ww -o user= -o args= -p @pid@ 2>/dev/null || tr '\0' ' ' 2>/dev/null </proc/@pid@/cmdline
@sudo@ kill -s @signal@ @pid@ || exit
ended() {
  case $(LC_ALL=C; kill -s 0 @pid@ 2>&1) in *'o such process'*) return ;; esac
  case $(grep '^State:' /proc/@pid@/status || ps -o stat= -p @pid@) in Z* | State:?Z*) return ;; esac
  return 1
} 2>/dev/null
tries=@tries@
until ended; do [ $((tries -= 1)) -gt 0 ] || { printf '\nrunning'; exit; }; sleep 0.1; done
printf '\nended'"""

Sort = Literal["cpu", "mem"]


@dataclass(frozen=True)
class Process:
    pid: int
    user: str
    cpu_percent: float
    mem_percent: float
    elapsed: str
    command: str

    def data(self) -> dict[str, Any]:
        return {
            "pid": self.pid,
            "user": self.user,
            "cpuPercent": self.cpu_percent,
            "memPercent": self.mem_percent,
            "elapsed": self.elapsed,
            "command": shorten(self.command),
        }


@dataclass(frozen=True)
class Signalled:
    identity: str  # its user and command line, before the signal
    ended: bool


def top(
    connector: Connector, target: Target, *, sort: Sort = "cpu", limit: int = 15, containing: str = "", timeout: float
) -> list[Process]:
    """The filter sees only redacted text, and never reaches the node, so it cannot be used to guess a secret."""
    done = connector.run(target, table_script("args"), timeout=timeout, max_bytes=_MAX_TABLE)
    if done.check(f"list processes on {target.name}").stdout.truncated:
        raise Failed(f"The process table of {target.name} is larger than {_MAX_TABLE >> 20} MiB.")
    needle = containing.casefold()
    found = [p for p in parse_table(done.stdout.text.split("\n")) if needle in f"{p.user} {p.command}".casefold()]
    return busiest(found, sort, limit)


def busiest(found: Iterable[Process], sort: Sort, limit: int) -> list[Process]:
    return sorted(found, key=lambda p: p.cpu_percent if sort == "cpu" else p.mem_percent, reverse=True)[:limit]


def kill(connector: Connector, target: Target, pid: int, signal: str = "TERM", *, timeout: float) -> Signalled:
    """Send the signal, and see whether the process ends. The caller applies `require_mutations`."""
    signal = signal_name(signal)
    wait = min(_SECONDS_TO_END, timeout / 3) if signal in _MEANT_TO_END else 0.2
    script = sh(_KILL, pid=require_killable(pid), signal=signal, sudo=sudo(target), tries=round(wait * 10))
    done = connector.run(target, script, timeout=timeout, max_bytes=_MAX_TABLE)
    done.check(f"signal process {pid} on {target.name}")
    identity, _, state = done.stdout.text.rpartition("\n")
    return Signalled(shorten(" ".join(identity.split())), ended=state == "ended")


def require_killable(pid: int) -> int:
    if pid <= 1:
        raise Forbidden(f"Refusing to signal PID {pid}: PID 1, 0 and negative numbers are always refused.")
    if pid > _MAX_PID:
        raise InvalidParams(f"{pid} is too large to be a PID.")
    return pid


def signal_name(signal: str) -> str:
    name = signal.strip().upper().removeprefix("-").removeprefix("SIG")
    name = _PORTABLE_NUMBERS.get(name, name)
    if name not in SIGNALS:
        raise InvalidParams(f"Unknown signal {signal[:40]!r}: use one of {', '.join(SIGNALS)}.")
    return name


def table_script(column: Literal["args", "comm"]) -> Script:
    return sh(_TABLE, every_process=sh(_EVERY_PROCESS, column=column))


def parse_table(lines: Iterable[str]) -> list[Process]:
    rows = filter(None, map(_ROW.fullmatch, lines))
    return [Process(int(row[1]), row[2], float(row[3]), float(row[4]), row[5], row[6].strip()) for row in rows]


def shorten(command: str) -> str:
    shown = cut(command, _MAX_COMMAND, "head")
    return shown if shown == command else f"{shown}… ({len(command.encode())} bytes)"
