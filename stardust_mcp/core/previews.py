"""What a call would do, for the person who decides on it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self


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


@dataclass(frozen=True)
class CallPreview:
    """A held call, or a step of a plan, as it is stored and shown."""

    action: str
    level: str
    summary: str
    parts: Sequence[PreviewPart]
    revertible: bool  # also true for a call that changes nothing

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        fields: dict[str, Any] = stored | {"parts": [PreviewPart(**part) for part in stored["parts"]]}
        return cls(**fields)
