"""A runbook's own parameters: how they are declared, which values they take, and how a script gets them."""

import re
from collections.abc import Collection, Mapping
from decimal import Decimal
from typing import Any

from django.core.exceptions import ValidationError

from stardust_mcp.protocol.arguments import Parameters, suggest
from stardust_mcp.protocol.coercion import refusal
from stardust_mcp.protocol.failures import InvalidParams
from stardust_mcp.runbooks import patterns

Declared = dict[str, dict[str, Any]]  # JSON Schemas by name, each with `secret` if it is one

MAX_PARAMS = 20
MAX_CHOICES = 100
DEFAULT_VALUE_LENGTH = 1000
MAX_VALUE_LENGTH = 16 * 1024
RESERVED = ("node_ids", "dry_run", "timeout")

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,39}")
_USE = re.compile(r"\$\{?#?(PARAM_\w*)", re.ASCII)
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_OWN_KEYWORDS = {
    "string": ("enum", "pattern", "minLength", "maxLength"),
    "integer": ("enum", *_BOUNDS),
    "number": ("enum", *_BOUNDS),
    "boolean": (),
}
_COMMON_KEYWORDS = ("type", "description", "default", "secret")
_LENGTH = {"type": "integer", "minimum": 0, "maximum": MAX_VALUE_LENGTH}
_YAML_BOOLEANS = {"yes": True, "on": True, "no": False, "off": False}


class RunbookParameters(Parameters):
    """Unlike in JSON Schema, a pattern must match the whole value. No complaint quotes a secret one."""

    def __init__(self, schema: Mapping[str, Any], secret: Collection[str] = ()) -> None:
        properties: Declared = schema["properties"]
        self._patterns = {name: each["pattern"] for name, each in properties.items() if "pattern" in each}
        self._secret = secret
        super().__init__({**schema, "properties": {name: _less(each, "pattern") for name, each in properties.items()}})

    def accept(self, arguments: object, *, names: Collection[str] = ()) -> dict[str, Any]:
        try:
            accepted = super().accept(arguments, names=names)
        except InvalidParams as error:
            field = error.details.get("field")
            if field in self._secret or (self._secret and field == "arguments"):
                raise InvalidParams(re.sub(r", got .*", ".", error.message, flags=re.DOTALL), **error.details) from None
            raise
        for name, pattern in self._patterns.items():
            if problem := patterns.mismatch(pattern, accepted[name]):
                raise refusal([name], f"{problem}.")
        return accepted


def schemas_of(declared: Declared) -> Declared:
    """As callers see them: the required ones first, then by name, since PostgreSQL keeps no order of keys."""
    schemas = {}
    for name, each in sorted(declared.items(), key=lambda item: ("default" in item[1], item[0])):
        limit = {"maxLength": DEFAULT_VALUE_LENGTH} if "pattern" in each else {}
        schemas[name] = limit | _less(each, "secret") | ({"writeOnly": True} if each.get("secret") else {})
    return schemas


def secret_names(declared: Declared) -> list[str]:
    return sorted(name for name, each in declared.items() if each.get("secret"))


def variable(name: str) -> str:
    return f"PARAM_{name.upper()}"


def as_text(value: object) -> str:
    """As a shell script expects it: `true`, and `0.00001` rather than `1e-05`."""
    if isinstance(value, bool):
        return str(value).lower()
    return format(Decimal(str(value)).normalize(), "f") if isinstance(value, float) else str(value)


def check_uses(script: str, declared: Declared) -> None:
    """A mistyped variable would be empty, as in `rm -r "/var/cache/$PARAM_AERA"`."""
    known = [variable(name) for name in declared]
    for used in _USE.findall(script):
        if used not in known:
            raise ValidationError(f"It uses ${used}, which no parameter sets.{suggest(used, known)}")


def parse(written: object) -> Declared:
    """Checks the declarations, and gives each value its type: an inventory's scalars are all text."""
    if not written:
        return {}
    if not isinstance(written, dict):
        raise ValidationError("Expected a name with a schema each, such as 'days: {type: integer}'.")
    if len(written) > MAX_PARAMS:
        raise ValidationError(f"There are {len(written)} parameters; the limit is {MAX_PARAMS}.")
    declared: Declared = {}
    for name, schema in written.items():
        try:
            _check_name(name, declared)
            declared[name] = _parse_schema(schema)
        except (ValueError, InvalidParams) as error:
            raise ValidationError(f"{name[:50]}: {error}") from None
    return declared


def _check_name(name: str, earlier: Collection[str]) -> None:
    if not _NAME.fullmatch(name):
        raise ValueError("A name has up to 40 letters, digits and _, and starts with a letter.")
    if name.lower() in RESERVED:
        raise ValueError(f"This name is reserved, since every runbook takes {', '.join(RESERVED)}.")
    for other in earlier:
        if variable(other) == variable(name):
            raise ValueError(f"It and {other} would both be ${variable(name)}.")


def _parse_schema(written: object) -> dict[str, Any]:
    kind = str(written.get("type")).strip().lower() if isinstance(written, dict) else ""
    if not isinstance(written, dict) or kind not in _OWN_KEYWORDS:
        raise ValueError(f"Expected a schema whose type is one of {', '.join(_OWN_KEYWORDS)}.")
    known = (*_COMMON_KEYWORDS, *_OWN_KEYWORDS[kind])
    for keyword in written:
        if keyword not in known:
            hint = suggest(keyword, known) or f" Known: {', '.join(known)}."
            raise ValueError(f"The type {kind} has no keyword {keyword[:50]!r}.{hint}")
    schema = _typed(written | {"type": kind})
    if kind == "string" and not (schema.get("enum") or schema.get("pattern")):
        raise ValueError("A string needs an enum or a pattern, so that callers cannot send any text they like.")
    if "enum" in schema and "pattern" in schema:
        raise ValueError("Give an enum or a pattern, not both.")
    if schema.get("secret") and schema.keys() & {"default", "enum"}:
        raise ValueError("A secret has neither a default nor an enum, since every caller sees those.")
    for low, high in ("minimum", "maximum"), ("minLength", "maxLength"):
        if low in schema and high in schema and schema[low] > schema[high]:
            raise ValueError(f"Its {low} is above its {high}, so no value fits.")
    if "pattern" in schema:
        try:
            patterns.check(schema["pattern"])
        except ValueError as error:
            raise ValueError(f"The pattern {error}.") from None
    if "default" in schema:
        alone = {"type": "object", "properties": schemas_of({"default": schema}), "required": ["default"]}
        schema |= RunbookParameters(alone).accept({"default": schema["default"]})
    return schema


def _typed(written: dict[str, Any]) -> dict[str, Any]:
    value, text = {"type": written["type"]}, {"type": "string", "maxLength": DEFAULT_VALUE_LENGTH}
    keywords = {
        **dict.fromkeys(("type", "description", "pattern"), text),
        **dict.fromkeys(("default", *_BOUNDS), value),
        **dict.fromkeys(("minLength", "maxLength"), _LENGTH),
        "enum": {"type": "array", "items": text | value, "minItems": 1, "maxItems": MAX_CHOICES},
        "secret": {"type": "boolean"},
    }
    spelled = {
        keyword: _YAML_BOOLEANS.get(str(given).lower(), given) if keywords[keyword]["type"] == "boolean" else given
        for keyword, given in written.items()
    }
    given = [keyword for keyword, each in written.items() if each is not None]
    return Parameters({"type": "object", "properties": keywords, "required": given}).accept(spelled)


def _less(schema: Mapping[str, Any], keyword: str) -> dict[str, Any]:
    return {key: value for key, value in schema.items() if key != keyword}
