"""A deploy set's `verify` key. It is stored as it was written, and read here."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError

from stardust_mcp.core.cli import explain
from stardust_mcp.inventory.sections import plain_keys, refuse_unknown_keys

MAX_ENTRIES = 10  # of urls, and of queries
MAX_TEXT = 2000

T = TypeVar("T")


@dataclass(frozen=True)
class Query:
    source: str
    query: str
    max: float


@dataclass(frozen=True)
class Policy:
    seconds: int = 60
    urls: tuple[str, ...] = ()
    max_error_rate: float = 5  # percent
    max_slowdown: float | None = None
    min_calls: int = 20
    queries: tuple[Query, ...] = ()
    inconclusive: str = "continue"

    @property
    def needs_traces(self) -> bool:
        """Otherwise an app that sends none is judged without them."""
        return self.max_slowdown is not None or not (self.urls or self.queries)

    def describe(self) -> str:
        fetches = f"fetches of {', '.join(self.urls)} or of " if self.urls else ""
        limits = [
            f"over {self.max_error_rate:g}% of {fetches}its traced calls fail",
            *([f"its calls take over {self.max_slowdown:g} times as long as before"] if self.max_slowdown else []),
            *(f"{each.query} at {each.source} is over {each.max:g}" for each in self.queries),
        ]
        unsure = "rolled back too" if self.inconclusive == "fail" else "kept, with a warning"
        return f"It is rolled back if {', or if '.join(limits)}. If that cannot be told, it is {unsure}."


def parse(written: Any) -> Policy | None:
    """None for a set without the key. Raises a ValidationError that names the key at fault."""
    if written in (None, {}):
        return None
    readers: dict[str, Callable[[Any], Any]] = {
        "seconds": partial(_whole_number, least=1, most=3600),
        "urls": partial(_list_of, _url),
        "max_error_rate": _percentage,
        "max_slowdown": _factor,
        "min_calls": partial(_whole_number, least=1, most=1_000_000),
        "queries": partial(_list_of, _query),
        "inconclusive": _continue_or_fail,
    }
    return Policy(**_read_keys(written, readers))


def _read_keys(written: Any, readers: dict[str, Callable[[Any], Any]]) -> dict[str, Any]:
    if not isinstance(written, dict):
        raise ValidationError(f"Expected keys with values: {', '.join(readers)}.")
    with _within(""):
        given = plain_keys(written)
        refuse_unknown_keys(given, tuple(readers))
    values = {}
    for key, value in given.items():
        if value is not None:
            with _within(f"{key}: "):
                values[key] = readers[key](value)
    return values


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise ValidationError(place + explain(error)) from None


def _list_of(read: Callable[[Any], T], written: Any) -> tuple[T, ...]:
    entries = written if isinstance(written, list) else [written]
    if len(entries) > MAX_ENTRIES:
        raise ValidationError(f"Give {MAX_ENTRIES} at most.")
    values = []
    for number, entry in enumerate(entries, 1):
        with _within(f"entry {number}: "):
            values.append(read(entry))
    return tuple(values)


def _query(written: Any) -> Query:
    readers: dict[str, Callable[[Any], Any]] = {"source": _text, "query": _text, "max": _number}
    values = _read_keys(written, readers)
    if missing := [key for key in readers if key not in values]:
        raise ValidationError(f"{missing[0]}: Every query needs one.")
    return Query(**values)


def _url(written: Any) -> str:
    url = _text(written)
    try:
        parts = urlsplit(url.replace("{port}", "1"))
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and "@" not in parts.netloc
    except ValueError:  # of a port or an IPv6 address
        is_valid = False
    if not is_valid or " " in url or not url.isprintable():
        raise ValidationError("Give a URL such as http://127.0.0.1:{port}/cart, without spaces, user or password.")
    return url


def _text(written: Any) -> str:
    if not isinstance(written, str) or not 0 < len(written.strip()) <= MAX_TEXT:
        raise ValidationError(f"Expected text, of {MAX_TEXT} characters at most.")
    return written.strip()


def _number(written: Any) -> float:
    try:
        if math.isfinite(number := float(str(written))):
            return number
    except ValueError:
        pass
    raise ValidationError(f"Expected a number, not {str(written)[:40]!r}.")


def _whole_number(written: Any, least: int, most: int) -> int:
    number = _number(written)
    if not (number.is_integer() and least <= number <= most):
        raise ValidationError(f"Give a whole number from {least} to {most}.")
    return int(number)


def _percentage(written: Any) -> float:
    if not 0 <= (number := _number(str(written).removesuffix("%"))) < 100:
        raise ValidationError("Give a percentage from 0 to under 100.")
    return number


def _factor(written: Any) -> float:
    if not 1 < (number := _number(written)) <= 1000:
        raise ValidationError("Give a factor over 1, and up to 1000: 2 is twice as slow.")
    return number


def _continue_or_fail(written: Any) -> str:
    if (word := str(written).strip().lower()) not in ("continue", "fail"):
        raise ValidationError("Expected continue or fail.")
    return word
