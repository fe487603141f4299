"""Working on many nodes at once."""

import resource
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import cache
from typing import TypeVar

from stardust_mcp.core.waiting import release_connection

MAX_AT_ONCE = 128
NEW_CONNECTIONS_AT_ONCE = 8  # they often pass one bastion, and sshd sheds them from the tenth on

_OPEN_FILES = 16384

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def in_parallel(
    work: Callable[[Item], Outcome], items: Sequence[Item], at_once: int = MAX_AT_ONCE
) -> Iterator[tuple[Item, Outcome]]:
    """Each item with its outcome, as it ends. `work` runs in a thread, and must leave the database to the caller."""
    _allow_many_sessions()
    release_connection()
    threads = ThreadPoolExecutor(at_once, thread_name_prefix="node")
    try:
        futures = {threads.submit(work, item): item for item in items}
        for future in as_completed(futures):
            yield futures[future], future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


@cache
def _allow_many_sessions() -> None:
    """A session holds four descriptors, and most systems start a service with room for 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
