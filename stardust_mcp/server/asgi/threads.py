"""The threads in which requests do their work."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
_TURN_SECONDS = 0.01


class ThreadPool:
    """Starts only a few pieces of work at once, since more would only contend for the interpreter and the database.

    One that has run for a whole turn is probably waiting for something, and lets the next begin.
    """

    def __init__(self, name: str, size: int, *, at_once: int) -> None:
        self._executor = ThreadPoolExecutor(size, thread_name_prefix=name)
        self._turns = asyncio.Semaphore(at_once)

    async def run(self, work: Callable[[], T]) -> T:
        async with self._turns:
            future = asyncio.get_running_loop().run_in_executor(self._executor, work)
            await asyncio.wait([future], timeout=_TURN_SECONDS)
        return await future
