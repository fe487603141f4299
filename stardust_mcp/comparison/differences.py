"""How one node's content differs from another's: as a diff, and in words where a diff would not show it."""

from dataclasses import dataclass
from functools import cached_property

from stardust_mcp.core.masking import MASK, Masker
from stardust_mcp.file_edits import diffs
from stardust_mcp.file_edits.masked_text import MaskedText, decode, is_binary
from stardust_mcp.remote.snapshots import MAX_BYTES, Snapshot

_BOM = "\ufeff"


@dataclass(frozen=True, repr=False)
class Side:
    node_name: str
    snapshot: Snapshot
    masker: Masker
    guessed: bool  # its masked values may be somebody's guess at another node's, so they are never compared

    @property
    def exists(self) -> bool:
        return bool(self.snapshot.digest)

    @property
    def is_text(self) -> bool:
        return self.snapshot.content is not None and not is_binary(self.snapshot.content)

    @cached_property
    def text(self) -> MaskedText:
        return MaskedText.of(decode(self.snapshot.content or b""), self.masker)

    def remarks(self) -> list[str]:
        """What holds for it, whatever it is compared with."""
        size = self.snapshot.size
        if not self.exists:
            return ["The file does not exist."]
        if not self.is_text:
            kind = f"larger than {MAX_BYTES >> 20} MiB" if self.snapshot.content is None else "binary, or UTF-16"
            unknown = " It was not compared, since a file_edit wrote a masked value to it." * self.guessed
            return [f"The file has {size} bytes and is {kind}, so it has no diff.{unknown}"]
        if self.guessed and self.text.values:
            return ["Its masked values were not compared: a file_edit wrote one, and a match would confirm a guess."]
        return [] if size else ["It is empty."]


def difference(first: Side, other: Side) -> tuple[str, list[str]]:
    """The unified diff from the first to the other, and remarks on it."""
    if not other.is_text:
        return "", []
    if first.exists and not first.is_text:
        return "", ["There is no diff, since the first group's file has none."]
    old, new = _plain(first.text), _plain(other.text)
    hunks = visible = _hunks(old.with_values(""), new.with_values(""))
    if not first.guessed and not other.guessed and old.values and new.values:
        hunks = _hunks(old, new)
    remarks = []
    if hunks != visible:
        remarks.append(f"A masked value differs: see the lines with {MASK} that read the same on both sides.")
    for describe in (_line_endings, _byte_order_mark):
        theirs, ours = describe(first.text.visible), describe(other.text.visible)
        if theirs and ours and theirs != ours:
            remarks.append(f"It has {ours}, and the first group has {theirs}.")
    if not hunks and not remarks and first.exists and not first.guessed and not other.guessed:
        remarks.append("Only line endings differ.")
    header = f"--- {first.node_name if first.exists else '/dev/null'}\n+++ {other.node_name}\n"
    return hunks and header + hunks, remarks


def _hunks(old: MaskedText, new: MaskedText) -> str:
    return diffs.unified("", old, new).split("\n", 2)[-1]


def _plain(text: MaskedText) -> MaskedText:
    """Or else every line would differ, and none visibly."""
    visible, *values = (part.replace("\r\n", "\n") for part in (text.visible.removeprefix(_BOM), *text.values))
    return MaskedText(visible, tuple(values))


def _line_endings(text: str) -> str:
    crlf, every = text.count("\r\n"), text.count("\n")
    return f"{'LF' if not crlf else 'CRLF' if crlf == every else 'mixed'} line endings" if every else ""


def _byte_order_mark(text: str) -> str:
    return text and f"{'a' if text.startswith(_BOM) else 'no'} byte order mark"
