"""Times as people type them and as replies state them."""

import re
from datetime import datetime, timedelta

from django.utils import timezone

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_DURATION = re.compile(r"(\d{1,4})\s*([smhdw])", re.IGNORECASE)


def iso(moment: datetime | None) -> str | None:
    return moment.isoformat(timespec="milliseconds") if moment else None


def readable(moment: datetime) -> str:
    return f"{timezone.localtime(moment, timezone.get_default_timezone()):%Y-%m-%d %H:%M:%S %Z}"


def parse_duration(text: str) -> timedelta:
    if match := _DURATION.fullmatch(text.strip()):
        return timedelta(**{_UNITS[match[2].lower()]: int(match[1])})
    raise ValueError(f"{text[:80]!r} is not a duration such as 30m, 24h or 7d")


def parse_time(text: str) -> datetime:
    """An ISO 8601 time (without an offset: the server's zone), `now`, or a time ago such as `2h` or `now-2h`."""
    ago = text.strip().lower().removeprefix("now").removeprefix("-")
    if not ago or _DURATION.fullmatch(ago):
        return timezone.now() - (parse_duration(ago) if ago else timedelta())
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise ValueError(f"{text[:80]!r} is neither an ISO 8601 time nor a time ago such as 2h or 7d") from None
    if not 1970 <= moment.year < 9000:
        raise ValueError(f"{text[:80]!r} is outside the years 1970 to 8999")
    return moment if timezone.is_aware(moment) else timezone.make_aware(moment)
