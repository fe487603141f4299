"""Reading and writing JSON that comes from, or goes to, someone else."""

import json
from typing import Any, NoReturn

MAX_DEPTH = 64
EXCERPT_LENGTH = 80


class _NotANumber(ValueError):
    pass


def _refuse_constant(name: str) -> NoReturn:
    raise _NotANumber(f"{name} is not a JSON value")


_decoder = json.JSONDecoder(parse_constant=_refuse_constant)
_encoder = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, allow_nan=False, default=str)


def loads(text: str) -> Any:
    """The value of strict JSON. Raises ValueError, with a message for whoever sent it."""
    try:
        return _decoder.decode(text)
    except (json.JSONDecodeError, _NotANumber):
        raise
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
    except ValueError:
        raise ValueError("a number has too many digits") from None


def dumps(value: object) -> str:
    """Compact JSON. NaN and the infinities, which JSON cannot say, become null."""
    try:
        return _encoder.encode(value)
    except ValueError:
        return _encoder.encode(json.loads(json.dumps(value, default=str), parse_constant=lambda _: None))


def is_deeper_than(limit: int, value: object) -> bool:
    level: list[Any] = [value] if isinstance(value, dict | list) else []
    for _ in range(limit):
        if not level:
            break
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
    return bool(level)


def printable(text: str, length: int = EXCERPT_LENGTH) -> str:
    """The start of `text`, safe to store and to log."""
    start = text[:length]
    if not start.isprintable():
        start = "".join(char if char.isprintable() else "\ufffd" for char in start)
    return start + "..." if len(text) > length else start


def excerpt(value: object) -> str:
    """`value` as a message quotes it."""
    return printable(json.dumps(value, ensure_ascii=False, default=str))
