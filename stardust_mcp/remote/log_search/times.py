"""The time that a line of a log states."""

import re
from datetime import UTC, datetime, timedelta, timezone

MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")

_MONTH = f"(?P<month>{'|'.join(MONTHS)})"
_CLOCK = r"(?P<hour>\d\d):(?P<minute>\d\d):(?P<second>\d\d)(?:[.,]\d+)?"
_ZONE = r"(?: ?(?P<zone>Z\b|UTC|GMT|[+-][01]\d:?[0-5]\d\b|[+-][01]\d\b))?"
_FORMATS = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        rf"(?P<year>\d{{4}})[-/](?P<month>\d\d)[-/](?P<day>\d\d)[T ]{_CLOCK}{_ZONE}",  # ISO 8601, nginx, Go
        rf"(?P<day>\d\d)[-/ ]{_MONTH}[-/ ](?P<year>\d{{4}})[: ]{_CLOCK}{_ZONE}",  # access logs, Redis, Tomcat
        rf"{_MONTH} +(?P<day>\d\d?) {_CLOCK}(?: (?P<year>20\d\d)(?=\]))?",  # syslog, Apache's errors
        rf"^[IWEF](?P<month>\d\d)(?P<day>\d\d) {_CLOCK}",  # klog
        r'(?:^|"(?:ts|time|timestamp)": ?|audit\()(?P<epoch>1\d{9})(?:\d{3})?\b',  # seconds or milliseconds
    )
]
_SEARCHED = 2000  # characters of a line
_NEAR_START = 12  # no whole time fits before one that starts here
_REMEMBERED = 4096


class LineClock:
    """Reads times to the second, as seconds since 1970. A time without a zone is the node's."""

    def __init__(self, zone: str = "Z") -> None:
        self._zone = _zone(zone)
        self._known: dict[tuple[str | None, ...], int | None] = {}

    def time_of(self, line: str) -> int | None:
        """The first time in the line: a later one is part of the message."""
        first, end = None, _SEARCHED
        for pattern in _FORMATS:
            if (found := pattern.search(line, 0, end)) and (first is None or found.start() < first.start()):
                first, end = found, found.end()
                if found.start() < _NEAR_START:
                    break
        if first is None:
            return None
        if (key := first.groups()) not in self._known:
            if len(self._known) >= _REMEMBERED:
                self._known.clear()
            self._known[key] = self._seconds(first.groupdict())
        return self._known[key]

    def _seconds(self, parts: dict[str, str]) -> int | None:
        if "epoch" in parts:
            return int(parts["epoch"])
        month = MONTHS.index(parts["month"]) + 1 if parts["month"] in MONTHS else int(parts["month"])
        day, hour, minute, second = (int(parts[name]) for name in ("day", "hour", "minute", "second"))
        zone = _zone(parts["zone"]) if parts.get("zone") else self._zone
        tomorrow = datetime.now(UTC) + timedelta(days=1)
        for year in [int(parts["year"])] if parts.get("year") else [tomorrow.year, tomorrow.year - 1]:
            try:
                moment = datetime(year, month, day, hour, minute, second, tzinfo=zone)
            except ValueError:
                continue
            if 1970 <= year < 9000 and (parts.get("year") or moment <= tomorrow):
                return int(moment.timestamp())
        return None


def _zone(text: str) -> timezone:
    if not (offset := re.fullmatch(r"([+-])([01][0-9]):?([0-5][0-9])?", text)):
        return UTC
    return timezone(timedelta(hours=int(offset[1] + offset[2]), minutes=int(offset[1] + (offset[3] or "0"))))
