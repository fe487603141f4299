"""Lock keys name what a job changes. They nest as paths do: `node:3` covers `node:3/file:/etc/hosts`."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate
from urllib.parse import quote


def app_key(app_id: int, deploy_id: int | None = None) -> str:
    return f"app:{app_id}/deploy:{deploy_id}" if deploy_id else f"app:{app_id}"


def node_key(node_id: int, part: str = "") -> str:
    """`part` is something on the node, such as `file:/etc/hosts`."""
    return f"node:{node_id}/{quote(part, safe='/:')}".rstrip("/")


class LockTable:
    def __init__(self) -> None:
        self._exactly: dict[str, set[int]] = defaultdict(set)
        self._at_or_below: dict[str, set[int]] = defaultdict(set)

    def add(self, keys: Iterable[str], holder: int) -> None:
        for key in keys:
            self._exactly[key].add(holder)
            for outer in _with_outer_keys(key):
                self._at_or_below[outer].add(holder)

    def holders(self, keys: Iterable[str]) -> set[int]:
        """Whoever holds one of the keys, a key inside one, or a key around one."""
        found: set[int] = set()
        for key in keys:
            found.update(self._at_or_below[key], *(self._exactly[outer] for outer in _with_outer_keys(key)))
        return found


def _with_outer_keys(key: str) -> Iterable[str]:
    return accumulate(key.split("/"), lambda outer, part: f"{outer}/{part}")
