"""Takes in what the scripts print, as it arrives and in bounded memory: masks each line, then matches and counts it.

Which lines arrive depends on the raw log. So a line that does not match once it is masked must leave no trace here:
not in a count, a time, a limit or a note.
"""

import re
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field

from stardust_mcp.protocol.failures import TimedOut
from stardust_mcp.remote.log_search.patterns import SHOWN, Example, PatternTable, pattern_of
from stardust_mcp.remote.log_search.query import Query
from stardust_mcp.remote.log_search.scripts import KEY_FENCE
from stardust_mcp.remote.log_search.times import LineClock
from stardust_mcp.remote.output import Redact, decode
from stardust_mcp.remote.sections import SUDO_WARNING

_LONGEST_LINE = 32768  # characters; what follows is not searched
_MASKED_AT_MOST = 2 * _LONGEST_LINE  # so that a secret across the cut is still seen whole
_KEPT_BYTES = 5 * _MASKED_AT_MOST  # of a line's start; a character has up to four bytes
_KEPT_END = 256  # bytes, since a key may start there

_LINE = re.compile(r"^(?:([0-9]{1,18})[-:]|#)(.*)", re.MULTILINE)
_FENCE = re.compile(r"-----(BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----")
_LONGEST_KEY = {"lines": 200, "bytes": 32768}  # so that a key without a last line does not hide the rest of the log
_DOCKER_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]{8,18}Z ")
_NOT_FROM_THE_LOG = re.compile(rf"-- (No entries|Boot \w+|Reboot|(Logs|Journal) begins? at .*) --$|{SUDO_WARNING}")
_MOST_PROBLEMS = 100
_MOST_SAMPLES = 4096


@dataclass
class Findings:
    patterns: PatternTable
    total: int = 0
    untimed: int = 0  # counted, although `since` and `until` could not judge them
    outside_period: int = 0
    files: int = 0
    old_files: int = 0
    narrowed: bool = False  # the glob reaches beyond the readable paths, and was not followed there
    problems: list[str] = field(default_factory=list)  # why the count may be short


class Reader:
    """A sink for `Connector.run`. It raises TimedOut when `seconds` have passed since its first byte."""

    def __init__(
        self, query: Query, findings: Findings, redact: Redact, seconds: float, *, from_docker: bool = False
    ) -> None:
        self.samples: dict[str, list[tuple[int, int]]] = defaultdict(list)  # blocks and their times, by file
        self._query, self._found, self._redact, self._from_docker = query, findings, redact, from_docker
        self._seconds, self._deadline = seconds, 0.0
        self._clock, self._host = LineClock(), ""
        self._unfinished, self._dropped = b"", 0  # the last line so far, and the bytes cut from its middle
        self._start_log("lines", "")

    def write(self, chunk: bytes) -> None:
        self._deadline = self._deadline or time.monotonic() + self._seconds
        if time.monotonic() > self._deadline:
            raise TimedOut("The time was up.")
        whole, _, rest = (self._unfinished + chunk).rpartition(b"\n")
        lines: list[str] = []
        for position, text in _LINE.findall(decode(whole)):
            if not position:
                self._count(lines)
                lines = []
                self._note(*text.partition(" ")[::2])
            elif (at := int(position)) < self._size:
                lines.append(self._masked(at, text))
            self._dropped = 0
        self._unfinished = rest[:_KEPT_BYTES] + rest[_KEPT_BYTES:][-_KEPT_END:]
        self._dropped += len(rest) - len(self._unfinished)
        self._count(lines)

    def _note(self, kind: str, text: str) -> None:
        """A node may print anything."""
        if kind == "node":
            zone, _, host = text.partition(" ")
            self._clock, self._host = LineClock(zone), host.partition(".")[0][:64]
        elif kind == "lines":
            self._start_log(kind, text)
            self._found.files += bool(text)
        elif kind == "bytes" and (file := re.fullmatch(r"([0-9]{1,18}) (.*)", text)):
            self._start_log(kind, file[2], int(file[1]))
            self._found.files += 1
        elif kind == "narrowed":
            self._found.narrowed = True
        elif kind == "old":
            self._found.old_files += 1
        elif kind == "problem":
            self._add_problem(self._redact(text))
        elif kind == "sample" and (sample := re.fullmatch(r"([0-9:]{1,50}) ([0-9]{1,18}) (.*)", text)):
            moment = self._clock.time_of(self._redact(sample[3]))
            if moment and sum(map(len, self.samples.values())) < _MOST_SAMPLES:
                self.samples[sample[1]].append((int(sample[2]), moment))

    def _add_problem(self, text: str) -> None:
        if len(self._found.problems) < _MOST_PROBLEMS:
            self._found.problems.append(text[:SHOWN].strip().rstrip("."))

    def _start_log(self, unit: str, file: str, size: float = float("inf")) -> None:
        self._file = self._redact(file)[:SHOWN]
        self._size = size  # what is appended later has not been looked through for keys
        self._unit, self._key_ends_by = unit, -1
        self._last_time: int | None = None
        self._before: deque[str] = deque(maxlen=self._query.context)
        self._wanting_more: list[Example] = []

    def _masked(self, position: int, line: str) -> str:
        in_key = position <= self._key_ends_by
        if KEY_FENCE in line and (fences := _FENCE.findall(line)):
            line_end = position + (len(line.encode()) + self._dropped if self._unit == "bytes" else 0)
            self._key_ends_by = line_end + _LONGEST_KEY[self._unit] if fences[-1] == "BEGIN" else -1
        if in_key:
            return self._query.grep.mask
        if len(line) > _MASKED_AT_MOST:
            return self._redact(line[:_MASKED_AT_MOST])[:-_LONGEST_LINE][:_LONGEST_LINE]
        return self._redact(line.removesuffix("\r").removeprefix("\ufeff"))[:_LONGEST_LINE]

    def _count(self, lines: list[str]) -> None:
        if not self._file:
            lines = ["" if _NOT_FROM_THE_LOG.match(line) else line for line in lines]
        messages = [_without_docker_time(line) for line in lines] if self._from_docker else lines
        matching = self._query.grep.matches(messages, self._deadline)
        if not self._query.context:
            for index in matching:
                self._count_match(lines[index])
            return
        chosen = set(matching)
        for index, line in enumerate(lines):
            for example in self._wanting_more:
                example.after.append(line[:SHOWN])
            self._wanting_more = [each for each in self._wanting_more if len(each.after) < self._query.context]
            if index in chosen and (new := self._count_match(line)):
                self._wanting_more.append(new)
            self._before.append(line[:SHOWN])

    def _count_match(self, line: str) -> Example | None:
        """Returns the example, if the line is the first of its pattern."""
        query, found = self._query, self._found
        if not line.strip():
            return None
        moment = self._clock.time_of(line)
        if not query.grep.expression:  # every line is here, so one without a time continues the one before
            moment = self._last_time = moment or self._last_time
        if self._file and query.has_period:  # journalctl and docker have applied the period already
            if moment is None:
                found.untimed += 1
            elif not query.covers(moment):
                found.outside_period += 1
                return None
        found.total += 1
        text, new = pattern_of(line, self._host), None
        if (pattern := found.patterns.get(text)) is None:
            new = Example(line[:SHOWN] + "…" * (len(line) > SHOWN), self._file, list(self._before))
            pattern = found.patterns.start(text, new)
        pattern.add(1, moment, moment)
        return new


def _without_docker_time(line: str) -> str:
    return line[stamp.end() :] if (stamp := _DOCKER_TIME.match(line)) else line
