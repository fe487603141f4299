"""Unified diffs of masked text."""

import hashlib
import re
from dataclasses import dataclass
from difflib import Match, SequenceMatcher
from itertools import chain

from stardust_mcp.core.masking import MASK, Masker
from stardust_mcp.core.text import storable
from stardust_mcp.file_edits.masked_text import MaskedText, decode, encode, is_binary

_WINDOW = 1000  # lines
_MOST_BLOCKS = 2000  # of equal lines. After so many differences the rest is shown as replaced
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_TAG = re.compile(r"\0[0-9a-f]*\0")
_KEPT, _WRITTEN = "kept", "written"


@dataclass(frozen=True)
class Diffs:
    forward: str
    backward: str  # what a revert does
    writes_values: bool = False  # the edit brings a masked value of its own


def of_edit(path: str, before: MaskedText | None, after: MaskedText, masker: Masker) -> Diffs:
    """A value that the edit wrote counts as changed even if it is the old one, or the diff would confirm a guess."""
    kept, shown = set(after.spans), MaskedText.of(after.clear, masker)
    new = MaskedText(shown.visible, tuple(_KEPT if span in kept else _WRITTEN for span in shown.spans))
    old = before and before.with_values(_KEPT)
    return Diffs(unified(path, old, new), unified(path, new, old), _WRITTEN in new.values)


def of_contents(path: str, before: bytes | None, after: bytes | None, masker: Masker, *, values: bool) -> str:
    """With `values`, a line also shows as changed when only its masked value differs."""
    if any(content and is_binary(content) for content in (before, after)):
        old, new = ("no file" if content is None else f"{len(content)} bytes" for content in (before, after))
        return "" if before == after else f"Binary file {storable(path)}: {old} before, {new} after.\n"
    sides = [None if content is None else MaskedText.of(decode(content), masker) for content in (before, after)]
    return unified(path, *(side if values else side and side.with_values(_KEPT) for side in sides))


def unified(path: str, before: MaskedText | None, after: MaskedText | None) -> str:
    """None stands for no file."""
    old, new = _lines(before), _lines(after)
    lines = []
    for group in _WindowedMatcher(old, new).get_grouped_opcodes():
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = group[0], group[-1]
        lines.append(f"@@ -{_range(old_start, old_end)} +{_range(new_start, new_end)} @@\n")
        for tag, old_from, old_to, new_from, new_to in group:
            lines += [_shown(" " if tag == "equal" else "-", line) for line in old[old_from:old_to]]
            lines += [_shown("+", line) for line in new[new_from:new_to] if tag != "equal"]
    if not lines and (before is None) == (after is None):
        return ""
    return storable(f"--- {path if before else '/dev/null'}\n+++ {path if after else '/dev/null'}\n{''.join(lines)}")


def _lines(text: MaskedText | None) -> list[str]:
    """Each MASK is followed by a tag for its value, which is compared and never shown."""
    if text is None:
        return []
    tags = [f"{MASK}\0{hashlib.sha256(encode(value)).hexdigest()[:16]}\0" for value in text.values]
    return _LINE.findall("".join(chain.from_iterable(zip(text.pieces, [*tags, ""], strict=True))))


def _shown(sign: str, line: str) -> str:
    text = _TAG.sub("", line).removesuffix("\n").removesuffix("\r")
    return f"{sign}{text}\n" + "\\ No newline at end of file\n" * (not line.endswith("\n"))


def _range(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"


class _WindowedMatcher(SequenceMatcher[str]):
    """difflib's time grows with the square of a file's length, so it is shown only the lines after each difference."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__(None, old, new)
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        old, new = self._old, self._new
        head = _run(old, new, 0, 0)
        tail = _run(old[head:][::-1], new[head:][::-1], 0, 0)
        old, new = old[: len(old) - tail], new[: len(new) - tail]
        blocks, i, j = [Match(0, 0, head)], head, head
        while i < len(old) and j < len(new) and len(blocks) < _MOST_BLOCKS:
            found = SequenceMatcher(None, old[i : i + _WINDOW], new[j : j + _WINDOW]).get_matching_blocks()
            *inner, last = found[:-1] or found
            size = _run(old, new, i + last.a, j + last.b)  # it may go on beyond the window
            blocks += [Match(i + a, j + b, length) for a, b, length in [*inner, (last.a, last.b, size)]]
            i, j = i + last.a + size, j + last.b + size
        blocks.append(Match(len(old), len(new), tail))
        return [*(block for block in blocks if block.size), Match(len(self._old), len(self._new), 0)]


def _run(old: list[str], new: list[str], i: int, j: int) -> int:
    """How many lines are equal from there on."""
    most = min(len(old) - i, len(new) - j)
    return next((count for count in range(most) if old[i + count] != new[j + count]), most)
