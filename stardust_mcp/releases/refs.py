"""Which `ref` a caller may ask to build. What it stands for is git's to say: see `execution/git.py`."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from django.core.exceptions import ValidationError

from stardust_mcp.protocol.failures import Forbidden, InvalidParams

MAX_GLOBS = 50
MAX_LENGTH = 200
NAMESPACES = ("refs/heads/", "refs/tags/")  # never refs/pull/ and its like, which strangers write

_COMMIT = re.compile(r"[0-9a-fA-F]{7,64}")
_FULL_LENGTHS = (40, 64)
# What `git check-ref-format` refuses but for globs, and what git would read as an option, a refspec or HEAD.
_NOT_A_NAME = re.compile(r"[\s~^:\\]|\.\.|@\{|//|(^|/)\.|\.lock(/|$)|^[-+/]|[./]$|^(@|HEAD)$")


def validate_globs(globs: Sequence[str]) -> None:
    if len(globs) > MAX_GLOBS:
        raise ValidationError(f"Give at most {MAX_GLOBS} globs.")
    for glob in globs:
        if not _is_well_formed(glob) or "," in glob:
            raise ValidationError(
                f"{glob[:MAX_LENGTH]!r} is not one glob of tags or branches, such as v* or refs/tags/v*."
            )


def accept(ref: str, branch: str, globs: Sequence[str]) -> str:
    """The ref as a job keeps it, which is empty for the head of `branch`. Raises if it cannot be allowed."""
    if not ref or (ref := ref.strip()) in (branch, f"refs/heads/{branch}"):
        return ""
    if not _is_well_formed(ref) or set(ref) & set("*?["):
        raise InvalidParams(
            "'ref' must be a commit's id, of at least 7 digits, or the name of one tag or branch.", field="ref"
        )
    if not (may_be_commit(ref) or allowed_names(ref, globs)):
        others = f"what matches allowed_refs: {', '.join(globs)}" if globs else "no tag or other branch (allowed_refs)"
        raise Forbidden(f"The ref {ref} is not allowed. It builds a commit of {branch}, by its id, and {others}.")
    return ref


def may_be_commit(ref: str) -> bool:
    return bool(_COMMIT.fullmatch(ref))


def allowed_names(ref: str, globs: Sequence[str]) -> list[str]:
    """The full names that `ref` may stand for. A whole commit id has none, so no branch can take its place."""
    if may_be_commit(ref) and len(ref) in _FULL_LENGTHS:
        return []
    patterns = [pattern for glob in globs for pattern in _full_names(glob)]
    return [name for name in _full_names(ref) if any(_matches(name, pattern) for pattern in patterns)]


def _is_well_formed(text: str) -> bool:
    if not 0 < len(text) <= MAX_LENGTH or not text.isprintable() or _NOT_A_NAME.search(text):
        return False
    return text.startswith(NAMESPACES) or not text.startswith("refs/")


def _full_names(name: str) -> list[str]:
    return [name] if name.startswith(NAMESPACES) else [namespace + name for namespace in NAMESPACES]


def _matches(name: str, pattern: str) -> bool:
    """As in a path, `*` stops at a slash: `v*` is not meant for `vendor/update`."""
    parts, globs = name.split("/"), pattern.split("/")
    return len(parts) == len(globs) and all(map(fnmatchcase, parts, globs))
