"""Turning what models really send into what a schema asks for, and refusing what nothing could store."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from stardust_mcp.protocol import jsontext
from stardust_mcp.protocol.failures import InvalidParams
from stardust_mcp.protocol.jsontext import printable

Schema = Mapping[str, Any]
Path = tuple[str | int, ...]

# Consent has to be meant, so it is never inferred from text.
_NEVER_COERCED = "confirm"
_INTEGER = re.compile(r"[+-]?[0-9]{1,400}")
_NUMBER = re.compile(r"[+-]?[0-9]{1,400}(\.[0-9]{1,400})?([eE][+-]?[0-9]{1,4})?")
_SURROGATE = re.compile("[\ud800-\udfff]")
_BOOLEANS = {"true": True, "false": False}
_ANYTHING: Schema = {}


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence, with a space in front, that offers the nearest known name; empty if none is near."""
    import difflib

    by_folded = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name[: jsontext.EXCERPT_LENGTH].lower(), by_folded, n=1)
    return f" Did you mean '{by_folded[nearest[0]]}'?" if nearest else ""


def field_name(path: Iterable[str | int]) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return printable("".join(steps).removeprefix(".")) or "arguments"


def refusal(path: Iterable[str | int], complaint: str) -> InvalidParams:
    field = field_name(path)
    return InvalidParams(f"'{field}' {complaint}", field=field)


def types_of(schema: Schema) -> Sequence[str]:
    declared = schema.get("type")
    if declared is not None:
        return (declared,) if isinstance(declared, str) else list(declared)
    branches = schema.get("anyOf") or schema.get("oneOf") or ()
    return [name for branch in branches for name in types_of(subschema(branch))]


def subschema(schema: object) -> Schema:
    """JSON Schema also allows `true` and `false`, which give no guidance."""
    return schema if isinstance(schema, Mapping) else _ANYTHING


def coerce(value: Any, schema: Schema, path: Path = (), *, is_content: bool = False) -> Any:
    """A copy of `value`, nearer to `schema`. What cannot be converted is left for the validator to describe."""
    is_content = is_content or "contentEncoding" in schema or "contentMediaType" in schema
    if isinstance(value, str) and schema and path[-1:] != (_NEVER_COERCED,):
        value = _from_text(value, schema, path)
    if isinstance(value, str):
        _check_text(value, path, may_hold_nul=is_content)
    elif isinstance(value, dict):
        return _coerce_object(value, schema, path, is_content)
    elif isinstance(value, list):
        if len(value) > schema.get("maxItems", len(value)):
            raise refusal(path, f"must have at most {schema['maxItems']} items, got {len(value)}.")
        items = subschema(schema.get("items"))
        return [coerce(item, items, (*path, index), is_content=is_content) for index, item in enumerate(value)]
    elif isinstance(value, float):
        if not math.isfinite(value):
            raise refusal(path, f"must be a finite number, got {value}.")
        if value.is_integer() and "integer" in types_of(schema):
            value = int(value)
    if isinstance(value, int) and value.bit_length() > 63:
        raise refusal(path, "is too large: an integer must fit in 63 bits.")
    return value


def _from_text(text: str, schema: Schema, path: Path) -> Any:
    types, word = types_of(schema), text.strip()
    if "enum" in schema and text not in schema["enum"]:
        for choice in schema["enum"]:
            if isinstance(choice, str) and choice.lower() == word.lower():
                return choice
    if "string" in types:
        return text
    if ("integer" in types or "number" in types) and _INTEGER.fullmatch(word):
        return int(word)
    if "number" in types and _NUMBER.fullmatch(word):
        return float(word)
    if "boolean" in types:
        return _BOOLEANS.get(word.lower(), text)
    if ("object" in types and word.startswith("{")) or ("array" in types and word.startswith("[")):
        try:
            decoded = jsontext.loads(word)
        except ValueError as error:
            raise refusal(path, f"is a string that is not valid JSON: {error}.") from None
        if jsontext.is_deeper_than(jsontext.MAX_DEPTH, decoded):
            raise refusal(path, f"is nested more than {jsontext.MAX_DEPTH} levels deep.")
        return decoded
    return text


def _coerce_object(value: dict[str, Any], schema: Schema, path: Path, is_content: bool) -> dict[str, Any]:
    properties = schema.get("properties", _ANYTHING)
    is_free_form = bool(path) and "properties" not in schema
    others = schema.get("additionalProperties", is_free_form)
    coerced = {}
    for key, item in value.items():
        _check_text(key, (*path, key), may_hold_nul=False)
        if key in properties:
            item_schema = subschema(properties[key])
            if item is None and "null" not in types_of(item_schema):
                continue
        elif others is False and "patternProperties" not in schema:
            known = f" Known: {', '.join(properties)}." if properties else " There are no parameters."
            field = field_name((*path, key))
            raise InvalidParams(f"Unknown parameter '{field}'.{suggest(key, properties)}{known}", field=field)
        else:
            item_schema = subschema(others)
        coerced[key] = coerce(item, item_schema, (*path, key), is_content=is_content)
    return coerced


def _check_text(text: str, path: Path, *, may_hold_nul: bool) -> None:
    if "\0" in text and not may_hold_nul:
        raise refusal(path, "must not contain a NUL character.")
    if not text.isascii() and (found := _SURROGATE.search(text)):
        raise refusal(path, f"is not valid Unicode: it has the lone surrogate U+{ord(found[0]):X}.")
