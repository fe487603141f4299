"""A path with wildcards, split so that a node expands it only inside its readable paths."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from stardust_mcp.protocol.failures import InvalidParams


@dataclass(frozen=True)
class Glob:
    base: str  # taken literally
    rest: str = ""  # what follows it, with the wildcards

    @classmethod
    def of(cls, path: str) -> "Glob":
        if not (wildcard := re.search(r"[*?[]", path)):
            return cls(path)
        if ".." in path.split("/"):
            raise InvalidParams("A path with wildcards cannot have .. in it.", field="path")
        end = path.rfind("/", 0, wildcard.start()) + 1
        return cls(path[:end], path[end:])

    def within(self, roots: Sequence[str]) -> list["Glob"]:
        """/srv/*/log/* is /srv/a/log/* and /srv/b/log/*, if those two folders are the roots. Else it stays as it is."""
        fixed, wild = _parts(self.base), _parts(self.rest)
        narrowed = []
        for root in (_parts(root) for root in roots if root.startswith("/")):
            if fixed[: len(root)] == root:
                return [self]
            depth = len(root) - len(fixed)
            if root[: len(fixed)] == fixed and depth <= len(wild) and all(map(fnmatchcase, root[len(fixed) :], wild)):
                narrowed.append(Glob("/" + "/".join(root), "".join(f"/{part}" for part in wild[depth:])))
        return narrowed or [self]


def _parts(path: str) -> list[str]:
    return [part for part in path.split("/") if part]
