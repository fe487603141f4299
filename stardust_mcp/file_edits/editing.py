"""Applying edits to a file's masked text, so that neither the result nor a refusal depends on a masked value."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from stardust_mcp.core.masking import MASK, PRIVATE_KEY, Masker
from stardust_mcp.core.text import storable
from stardust_mcp.file_edits.masked_text import MaskedText
from stardust_mcp.protocol.failures import InvalidParams

# Stand in for the values when we ask whether a place hides them. The second has what the masker's patterns split at.
_PROBES = ("Stand0in1Value", "Stand:in@Value")
_LABEL_REVERSED = re.compile(r"[^\w\n]*[\w.-]*")
_LONGEST_LABEL = 200
_KEY_BODY = re.compile(r"-----BEGIN [A-Z0-9 ]+-----(?:[A-Za-z0-9+/=\s]|\\n)*+-----END [A-Z0-9 ]*-----")
_PLACES_NAMED = 5

Label = tuple[str, str]  # the name and punctuation before a value, and the character after it unless that is a blank


@dataclass(frozen=True)
class Edit:
    old: str
    new: str


@dataclass(frozen=True)
class _Replacement:
    number: int  # of the edit, from 1
    start: int
    end: int
    text: str


def check_edits(edits: Sequence[Edit]) -> None:
    """What can be refused without looking at a file."""
    for number, edit in enumerate(edits, 1):
        if not edit.old:
            raise InvalidParams(f"Edit {number}: old is empty. To add a line, repeat its neighbour in old and in new.")
        if _unix(edit.old) == _unix(edit.new):
            raise InvalidParams(f"Edit {number} changes nothing: old and new are the same.")
        if storable(edit.old + edit.new) != edit.old + edit.new:
            raise InvalidParams(f"Edit {number} holds a NUL or half a character.")


def check_content(content: str) -> None:
    """The same, for a new file."""
    if MASK in content:
        raise InvalidParams(f"content has {MASK}, which stands for a value that a new file cannot take over.")
    if storable(content) != content:
        raise InvalidParams("content holds a NUL or half a character.")
    _refuse_false_keys(content)


def apply_edits(before: MaskedText, edits: Sequence[Edit], masker: Masker) -> MaskedText:
    """The new text, with the values that were kept. Each edit is matched against the text as it was."""
    visible, origins = _replaced(before.visible, edits)
    after = MaskedText(visible, tuple(before.values[origin] for origin in origins))
    _refuse_exposure(before, after, origins, masker)
    return after


def moves_values(before: MaskedText, edits: Sequence[Edit]) -> bool:
    """Whether a masked value is dropped, copied or reordered."""
    return bool(before.values) and _replaced(before.visible, edits)[1] != list(range(len(before.values)))


def _replaced(before: str, edits: Sequence[Edit]) -> tuple[str, list[int]]:
    """The new visible text, and its `_origins`."""
    replacements = _locate(before, edits)
    visible, position = "", 0
    for each in replacements:
        visible += before[position : each.start] + each.text
        position = each.end
    visible += before[position:]
    _refuse_false_keys(visible)
    return visible, _origins(before, visible, replacements)


def _locate(text: str, edits: Sequence[Edit]) -> list[_Replacement]:
    """Line endings are ignored in matching, and new lines end as the line does on which the edit starts."""
    unix = _unix(text)
    crlf_at = [match.start() - count for count, match in enumerate(re.finditer("\r\n", text))]
    found = []
    for number, edit in enumerate(edits, 1):
        old = _unix(edit.old)
        at = _only_place(unix, old, number)
        start, end = (place + bisect_left(crlf_at, place) for place in (at, at + len(old)))
        if _is_inside_mask(text, start) or _is_inside_mask(text, end):
            raise InvalidParams(f"Edit {number}: old holds a part of {MASK}. Take in all of it, or none.")
        line_end = text.find("\n", start) if "\n" in text[start:] else text.rfind("\n")
        ending = "\r\n" if line_end > 0 and text[line_end - 1] == "\r" else "\n"
        found.append(_Replacement(number, start, end, _unix(edit.new).replace("\n", ending)))
    found.sort(key=lambda each: each.start)
    for first, second in pairwise(found):
        if second.start < first.end:
            raise InvalidParams(f"Edits {first.number} and {second.number} overlap. Join them into one.")
    return found


def _only_place(text: str, old: str, number: int) -> int:
    places: list[int] = []
    while len(places) <= _PLACES_NAMED and (place := text.find(old, places[-1] + 1 if places else 0)) >= 0:
        places.append(place)
    if not places:
        raise InvalidParams(f"Edit {number}: old does not occur in the file. {_near_miss(text, old)}")
    if len(places) > 1:
        lines = ", ".join(str(_line_at(text, place)) for place in places[:_PLACES_NAMED])
        more = len(places) > _PLACES_NAMED
        raise InvalidParams(
            f"Edit {number}: old occurs {f'more than {_PLACES_NAMED}' if more else len(places)} times, on lines "
            f"{lines}{' and others' * more}, and must occur exactly once. Take in more of the text around it."
        )
    return places[0]


def _near_miss(text: str, old: str) -> str:
    if "\ufffd" in old:
        return "U+FFFD stands for bytes that are not UTF-8, and matches nothing: edit the text beside it."
    if old.strip() and "".join(old.split()).lower() in "".join(text.split()).lower():
        return "Some text differs from it only in spaces, tabs, line breaks or letter case: copy that exactly."
    return f"Copy it from the file as remote_files reads it, with {MASK} for a secret."


def _origins(before: str, after: str, replacements: list[_Replacement]) -> list[int]:
    """For each MASK in `after`, the number of the one in `before` whose value it keeps."""
    old_places, new_places = _mask_places(before), _mask_places(after)
    origins: list[int] = []
    taken = 0
    for each in replacements:
        first, end = bisect_left(old_places, each.start), bisect_left(old_places, each.end)
        origins += range(taken, first)
        offered = {index: _label(before, old_places[index]) for index in range(first, end)}
        wanted = [_label(after, place) for place in new_places[len(origins) :][: each.text.count(MASK)]]
        origins += _paired(offered, wanted, each.number)
        taken = end
    origins += range(taken, len(old_places))
    if len(origins) != len(new_places):
        raise InvalidParams(f"The edits would spell out a new {MASK}, which stands for no value.")
    for origin, place in zip(origins, new_places, strict=True):
        if _label(before, old_places[origin]) != _label(after, place):
            raise _exposure(before, origin)
    return origins


def _paired(offered: dict[int, Label], wanted: list[Label], number: int) -> list[int]:
    """By name, so that lines can be reordered or dropped without their values changing places."""
    if wanted and not offered:
        raise InvalidParams(f"Edit {number}: new has {MASK} and old has none, so there is no value for it to keep.")
    by_label = defaultdict(list)
    for index, label in offered.items():
        by_label[label].append(index)
    queues = {}
    for label, count in Counter(wanted).items():
        if label not in by_label:
            raise InvalidParams(
                f"Edit {number} could make a masked value show in clear. A {MASK} must keep the name and the "
                "punctuation that stand right around it in old."
            )
        indexes = by_label[label]
        if len(indexes) not in (1, count):
            raise InvalidParams(
                f"Edit {number}: old has {len(indexes)} masked values of one name and new has {count}, so it is not "
                "clear which to keep. Use an edit for each."
            )
        queues[label] = iter(indexes * count if len(indexes) == 1 else indexes)
    return [next(queues[label]) for label in wanted]


def _refuse_exposure(before: MaskedText, after: MaskedText, origins: list[int], masker: Masker) -> None:
    """Text further away can unmask a value too, such as a quote that opens earlier on its line.

    The probes decide, because a refusal that depended on the value would tell something about it. The value itself
    is tried last, so that whatever they miss is still not shown.
    """
    if not origins:
        return
    for probe in _PROBES:
        was = _are_hidden(before.with_values(probe), masker)
        now = _are_hidden(after.with_values(probe), masker)
        for origin, hidden in zip(origins, now, strict=True):
            if was[origin] and not hidden:
                raise _exposure(before.visible, origin)
    for origin, value, hidden in zip(origins, after.values, _are_hidden(after, masker), strict=True):
        if value != MASK and not hidden:
            raise _exposure(before.visible, origin)


def _are_hidden(text: MaskedText, masker: Masker) -> list[bool]:
    """For each value, whether the masker covers exactly that."""
    spans = set(masker.spans(storable(text.clear)))
    return [span in spans for span in text.spans]


def _exposure(before: str, index: int) -> InvalidParams:
    return InvalidParams(
        f"The edit could make the masked value on line {_line_at(before, _mask_places(before)[index])} show in clear. "
        "Leave its name, and the quotes and punctuation around it, as they are."
    )


def _refuse_false_keys(visible: str) -> None:
    """All that follows such a header is masked, which would keep it out of the diff that a person approves."""
    if not all(_KEY_BODY.fullmatch(key[0]) for key in PRIVATE_KEY.finditer(visible)):
        raise InvalidParams("The new text has the header of a private key, followed by something other than a key.")


def _label(text: str, place: int) -> Label:
    leading = _LABEL_REVERSED.match(text[max(place - _LONGEST_LABEL, 0) : place][::-1])
    assert leading, "the pattern matches the empty text too"
    return leading[0], text[place + len(MASK) : place + len(MASK) + 1].strip()


def _mask_places(text: str) -> list[int]:
    return [match.start() for match in re.finditer(re.escape(MASK), text)]


def _is_inside_mask(text: str, place: int) -> bool:
    return MASK in text[max(place - len(MASK) + 1, 0) : place + len(MASK) - 1]


def _line_at(text: str, place: int) -> int:
    return text.count("\n", 0, place) + 1


def _unix(text: str) -> str:
    return text.replace("\r\n", "\n")
