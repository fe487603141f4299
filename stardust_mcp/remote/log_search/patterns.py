"""Lines that differ only in times, numbers and ids, counted as one pattern."""

import re
from dataclasses import dataclass, field
from functools import lru_cache

from stardust_mcp.remote.log_search.times import MONTHS

ANY = "<*>"
SHOWN = 500  # characters of a line; the pattern is made from as many

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
# Every line goes through this one, and `re` is quick only at finding a first character. So the letters before a word's
# first digit are left to the step that is cached.
_FROM_A_DIGIT = re.compile(r"[0-9][A-Za-z0-9]*+(?:[-:.][A-Za-z]*+[0-9][A-Za-z0-9]*+)*+")
_ANY = re.escape(ANY)
_LETTERS_BEFORE = re.compile(rf"(?<![A-Za-z])[A-Za-z]++(?={_ANY})")
_MONTH = "|".join(MONTHS)
_DAY = "Mon|Tue|Wed|Thu|Fri|Sat|Sun"
# What is left of times and ids once the words with a digit are gone.
_REMAINDERS = re.compile(
    rf"""\b(?:(?:{_DAY}),?[ ])?(?:{_MONTH})(?=[-/ ]{_ANY}) | \b(?:{_DAY}),(?=[ ]{_ANY}) | (?<={_ANY}[ ])[AP]M\b
       | (?<![A-Za-z])(?:[a-f]{{7,}}|[A-F]{{7,}})(?![A-Za-z])
       | (?<={_ANY}[-:])(?:[a-fA-F]{{2}}){{1,2}}(?![A-Za-z])(?:[-:](?:[a-fA-F]{{2}}){{1,2}}(?![A-Za-z]))*+
       | (?<![A-Za-z])[a-fA-F]{{2,4}}(?=[-:]{_ANY}[-:])
    """,
    re.VERBOSE,
)
_NAMED_ID = re.compile(r"""((?:(?<![A-Za-z])(?:id|ID)|(?<=[a-z])I[dD])(?:="?|": ?"))(?:[\w-]|<\*>)++""")
_SEVERAL = re.compile(rf"(?:(?<![\w>-])[-+])?{_ANY}(?:[-+.,:/_ ]{{0,2}}{_ANY})*+")
# syslog's and the journal's second field, unless it is a level.
_HOST = re.compile(
    rf"^{_ANY} (?!(?:debug|info|notice|warn|warning|error|fatal|crit) )[a-z][a-z<*>.-]*+ (?=kernel: |\S+\[{_ANY}\]: )"
)


def pattern_of(line: str, host: str = "") -> str:
    """`host` is the name under which the node writes to its syslog."""
    line = line[:SHOWN]
    if "\x1b" in line:
        line = _COLOUR.sub("", line)
    if host and (at := line.find(f" {host} ", 0, 40 + len(host))) > 0 and line[at - 1] in "0123456789Z":
        line = line[:at] + line[at + len(host) + 1 :]
    return _tidied(_FROM_A_DIGIT.sub(ANY, line))


@lru_cache(maxsize=2048)
def _tidied(text: str) -> str:
    text = _REMAINDERS.sub(ANY, _LETTERS_BEFORE.sub("", " ".join(text.split())))
    text = _SEVERAL.sub(ANY, _NAMED_ID.sub(rf"\1{ANY}", text))
    return _HOST.sub(f"{ANY} ", text)


@dataclass(slots=True)
class Example:
    line: str
    file: str = ""
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Pattern:
    example: Example
    count: int = 0
    first_seen: int | None = None
    last_seen: int | None = None

    def add(self, count: int, first_seen: int | None, last_seen: int | None) -> None:
        self.count += count
        if first_seen is not None and (self.first_seen is None or first_seen < self.first_seen):
            self.first_seen = first_seen
        if last_seen is not None and (self.last_seen is None or last_seen > self.last_seen):
            self.last_seen = last_seen


class PatternTable(dict[str, Pattern]):
    """Of bounded size. When it is full the rarer half goes, so that a frequent pattern that starts late is kept."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self._size = size
        self.dropped_lines = 0

    def start(self, text: str, example: Example) -> Pattern:
        if len(self) >= self._size:
            for rare in sorted(self, key=lambda each: self[each].count)[: self._size // 2]:
                self.dropped_lines += self.pop(rare).count
        pattern = self[text] = Pattern(example)
        return pattern
