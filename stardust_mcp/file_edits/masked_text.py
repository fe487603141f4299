"""A file's text in two parts: what an agent sees of it, and the values that it does not."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain

from stardust_mcp.core.masking import MASK, MIN_SECRET_LENGTH, Masker, Span
from stardust_mcp.core.text import storable
from stardust_mcp.protocol.failures import InvalidParams

_WORD = re.compile(r"[^\W_]+")
_SHORTEST_PIECE = 4


@dataclass(frozen=True, repr=False)  # no repr: it holds secrets
class MaskedText:
    visible: str  # bytes that are not UTF-8 are lone surrogates here, so that they can be written back
    values: tuple[str, ...]  # one for each MASK in `visible`

    @classmethod
    def of(cls, text: str, masker: Masker) -> "MaskedText":
        """A MASK that the file itself holds counts as a value too, since no reader can tell it from one."""
        pieces: list[str] = []
        values: list[str] = []
        position = 0
        for start, end in [*masker.spans(storable(text)), (len(text), None)]:
            between = text[position:start].split(MASK)
            pieces += between
            values += [MASK] * (len(between) - 1)
            if end is not None:
                values.append(text[start:end])
                position = end
        return cls(MASK.join(pieces), tuple(values))

    @property
    def pieces(self) -> list[str]:
        """The text around the values."""
        return self.visible.split(MASK)

    @property
    def clear(self) -> str:
        return "".join(chain.from_iterable(zip(self.pieces, [*self.values, ""], strict=True)))

    @property
    def spans(self) -> list[Span]:
        """Where the values stand in `clear`."""
        ends = list(accumulate(map(len, chain.from_iterable(zip(self.pieces, self.values, strict=False)))))
        return list(zip(ends[::2], ends[1::2], strict=True))

    def with_values(self, value: str) -> "MaskedText":
        return MaskedText(self.visible, (value,) * len(self.values))


def hide_values(output: str, versions: Sequence[MaskedText]) -> str:
    """What a program printed about a file, without the values that its versions have, or pieces of them.

    A parser quotes what it stumbled on without the name by which the masker knows it. What shows in any version
    anyway is left alone: hiding it would confirm a guess that the caller wrote there to have it quoted.
    """
    values = {storable(value) for each in versions for value in each.values if value != MASK}
    if not values:
        return output
    visible = "\n".join([MASK, *(storable(each.visible) for each in versions)])
    whole = {value for value in values if value in output and value not in visible}
    output = Masker(whole).known_values(output)
    for short in (value for value in whole if 0 < len(value) < MIN_SECRET_LENGTH):
        output = re.sub(rf"(?<!\w){re.escape(short)}(?!\w)", MASK, output)
    hidden = "\n".join(values)
    hidden_words = set(_WORD.findall(hidden)) - set(_WORD.findall(visible))

    def hide(match: re.Match[str]) -> str:
        word = match[0]
        if len(word) < _SHORTEST_PIECE:
            return MASK if word in hidden_words and len(word) > 1 else word
        return MASK if word in hidden and word not in visible else word  # a quotation may start in mid-word

    return _WORD.sub(hide, output)


def is_binary(content: bytes) -> bool:
    return b"\0" in content


def decode(content: bytes) -> str:
    """The text, from which `encode` gives back the same bytes."""
    if is_binary(content):
        is_utf_16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        kind = "saved as UTF-16" if is_utf_16 else "binary: it holds NUL bytes"
        raise InvalidParams(f"The file is {kind}. Only UTF-8 and other ASCII-compatible text can be edited.")
    return content.decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
