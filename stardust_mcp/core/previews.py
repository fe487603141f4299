"""What a call would do, for the person who decides on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class PreviewPart:
    title: str  # such as a path and its nodes
    text: str
    format: Literal["diff", "script", "text"] = "text"


@dataclass(frozen=True)
class Preview:
    summary: str  # one line
    parts: Sequence[PreviewPart] = ()
    revertible: bool = False  # whether change_revert, or a plan that fails later, can undo it
