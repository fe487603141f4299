"""Calls that can pause without holding a thread.

Each layer of such a call is a generator that passes the pause upwards with `yield from`. Only the ASGI server lets a
call pause, and resumes it later, perhaps in another thread.
"""

from collections.abc import Generator
from typing import Any, TypeVar

T = TypeVar("T")
Resumable = Generator[Any, None, T]


def finish(call: Resumable[T]) -> T:
    """The result of a call that does its waiting in this thread."""
    try:
        next(call)
    except StopIteration as end:
        result: T = end.value
        return result
    raise RuntimeError("A call has paused, but nothing here can resume it.")
