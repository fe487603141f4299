"""Making text from outside fit to store and to show."""

import re
import unicodedata

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
# Letters and marks that draw nothing, beside the control, format and separator categories.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
_BEYOND_PLAIN = re.compile(r"[^\n -~]")


def storable(text: str) -> str:
    """PostgreSQL refuses NUL, and UTF-8 has no lone surrogates."""
    return _UNSTORABLE.sub("\ufffd", text)


def head_and_tail(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half} characters cut …]\n{text[-half:]}"


def visible(text: str) -> str:
    """`text` with each character that hides, reorders or controls a terminal spelled out, as in ⟨U+202E⟩."""

    def spell(match: re.Match[str]) -> str:
        character = match[0]
        hidden = unicodedata.category(character)[0] in "CZ" or _BLANK.match(character)
        return f"⟨U+{ord(character):04X}⟩" if hidden else character

    return _BEYOND_PLAIN.sub(spell, text)
