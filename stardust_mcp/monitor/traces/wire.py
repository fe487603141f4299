"""What protobuf's parser cannot do: stop at a number of fields, and take text that is not UTF-8."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError

from stardust_mcp.monitor.traces import limits

_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}  # by wire type
_SMALLEST_FIELD = 2  # bytes
_MAX_DEPTH = 100  # as in the parser


def check_counts(body: bytes, descriptor: Any) -> None:
    """Passes over what is too short to break a limit, which in a usual batch is every span."""
    longest_harmless = 0 if len(body) > _SMALLEST_FIELD * limits.MAX_VALUES else _SMALLEST_FIELD * limits.MAX_ITEMS
    for _ in _strings(body, descriptor, skip_up_to=longest_harmless):
        pass


def with_valid_text(body: bytes, descriptor: Any) -> bytes:
    """Each stray byte becomes a question mark, so that no length changes."""
    repaired = bytearray(body)
    for start, end in _strings(body, descriptor, skip_up_to=0):
        if not (text := body[start:end]).isascii():
            repaired[start:end] = text.decode(errors="surrogateescape").encode(errors="replace")
    return bytes(repaired)


def _strings(body: bytes, root: Any, skip_up_to: int) -> Iterator[tuple[int, int]]:
    """Where each string starts and ends. Raises once a limit is passed."""
    messages, total = [(root, 0, len(body), 0)], 0
    while messages:
        descriptor, place, end, depth = messages.pop()
        fields, counts = _fields_of(descriptor), dict[int, int]()
        while place < end:
            tag, start = _varint(body, place)
            start, place = _extent(body, start, tag & 7)
            if place > end or depth > _MAX_DEPTH:
                raise DecodeError
            field = fields.get(tag)
            counts[tag] = count = counts.get(tag, 0) + 1
            total += 1
            if count > limits.MAX_ITEMS or total > limits.MAX_VALUES:
                limits.check_items(count, field.name if field else descriptor.name)
                limits.check_values(total)
            if field and place - start > skip_up_to:
                if field.message_type:
                    messages.append((field.message_type, start, place, depth + 1))
                else:
                    yield start, place


@cache
def _fields_of(descriptor: Any) -> dict[int, Any]:
    """Its strings and messages, by tag."""
    types = (FieldDescriptor.TYPE_STRING, FieldDescriptor.TYPE_MESSAGE)
    return {field.number << 3 | _DELIMITED: field for field in descriptor.fields if field.type in types}


def _extent(body: bytes, place: int, wire_type: int) -> tuple[int, int]:
    if wire_type == _DELIMITED:
        size, start = _varint(body, place)
        return start, start + size
    if wire_type == _VARINT:
        return place, _varint(body, place)[1]
    if wire_type not in _FIXED_SIZES:
        raise DecodeError
    return place, place + _FIXED_SIZES[wire_type]


def _varint(body: bytes, place: int) -> tuple[int, int]:
    value = shift = 0
    for byte in body[place : place + 10]:
        place += 1
        if byte < 0x80:
            return value | byte << shift, place
        value |= (byte & 0x7F) << shift
        shift += 7
    raise DecodeError
