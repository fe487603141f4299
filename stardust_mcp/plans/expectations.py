"""A step's `expect`: a JSON Schema for its result. An agent writes it, so it may neither fetch nor take long."""

import json
from collections.abc import Iterator
from typing import Any

import re2
from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.exceptions import best_match
from jsonschema.validators import extend

from stardust_mcp.core.text import head_and_tail, storable
from stardust_mcp.protocol.failures import InvalidParams

MAX_BYTES = 4096

_ONE_SCHEMA = {"items", "contains", "additionalProperties", "propertyNames", "not", "if", "then", "else"}
_SCHEMA_LISTS = {"allOf", "anyOf", "oneOf", "prefixItems"}
_KEYWORDS = {
    *_ONE_SCHEMA,
    *_SCHEMA_LISTS,
    *("type", "const", "enum", "properties", "required", "pattern", "title", "description", "multipleOf"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength"),
    *("minItems", "maxItems", "minContains", "maxContains", "minProperties", "maxProperties"),
}
_EXAMPLE = '{"required": ["ok"], "properties": {"ok": {"const": true}}}'
_QUIETLY = re2.Options()
_QUIETLY.log_errors = False


def accept(expect: dict[str, Any]) -> dict[str, Any]:
    """Raises InvalidParams. An unknown keyword is refused, since it would make a check that cannot fail."""
    if len(json.dumps(expect)) > MAX_BYTES:
        raise InvalidParams(f"expect is larger than {MAX_BYTES} bytes, which is the limit.")
    schema = {keyword: value for keyword, value in expect.items() if keyword != "$schema"}
    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        raise InvalidParams(f"expect is no JSON Schema: at {error.json_path}, {error.message}.") from None
    _check_keywords(schema)
    return schema


def mismatch(schema: dict[str, Any], result: dict[str, Any]) -> str:
    """Empty if the result satisfies the schema."""
    error = best_match(_Validator(schema).iter_errors(result))
    return f"at {error.json_path}, {head_and_tail(error.message, 300)}" if error else ""


def unchecked(schema: dict[str, Any], result: dict[str, Any]) -> list[str]:
    """The properties that the schema constrains and the result lacks. JSON Schema lets those pass."""
    return [name for name in schema.get("properties", {}) if name not in result]


def _check_keywords(schema: dict[str, Any] | bool) -> None:
    if isinstance(schema, bool):
        return
    for keyword, value in schema.items():
        if keyword not in _KEYWORDS:
            raise InvalidParams(f"expect cannot use the keyword {keyword!r}. It is a JSON Schema, as in {_EXAMPLE}.")
        if keyword == "pattern":
            try:
                re2.compile(storable(value), _QUIETLY)
            except re2.error:
                raise InvalidParams(f"expect has the pattern {value!r}, which is no RE2 regular expression.") from None
        inner = [value] if keyword in _ONE_SCHEMA else value if keyword in _SCHEMA_LISTS else []
        for each in value.values() if keyword == "properties" else inner:
            _check_keywords(each)


def _pattern(_validator: Any, pattern: str, instance: object, _schema: Any) -> Iterator[ValidationError]:
    """RE2 takes linear time whatever the pattern."""
    if isinstance(instance, str) and not re2.search(storable(pattern), storable(instance), _QUIETLY):
        yield ValidationError(f"{instance!r} does not match {pattern!r}")


_Validator: Any = extend(Draft202012Validator, {"pattern": _pattern})  # type: ignore[no-untyped-call]
