"""The parameters of a tool or an action: one schema that coerces, validates and completes arguments."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from stardust_mcp.protocol.coercion import coerce, field_name, refusal, subschema, suggest, types_of
from stardust_mcp.protocol.failures import InvalidParams
from stardust_mcp.protocol.jsontext import excerpt

if TYPE_CHECKING:
    from jsonschema import Draft202012Validator, ValidationError

__all__ = ["Parameters", "suggest"]

_EXPECTATIONS = {
    "const": "be {}",
    "minimum": "be at least {}",
    "maximum": "be at most {}",
    "exclusiveMinimum": "be greater than {}",
    "exclusiveMaximum": "be less than {}",
    "minLength": "have a length of at least {}",
    "maxLength": "have a length of at most {}",
    "minItems": "have a length of at least {}",
    "minProperties": "have a size of at least {}",
    "maxProperties": "have a size of at most {}",
    "pattern": "match {}",
    "uniqueItems": "not repeat an item",
}
_CLIENT_KEYS = ("sessionId", "chatInput", "toolCallId")  # n8n puts its chat's input beside a tool's arguments
_CLIENT_ACTION = "sendMessage"


class Parameters:
    def __init__(self, schema: Mapping[str, Any], *, quotes_values: bool = True) -> None:
        """A refusal quotes what it got. Turn that off if a value in the wrong shape may be an unknown secret."""
        self.schema, self._quotes_values = schema, quotes_values

    @cached_property
    def _validator(self) -> "Draft202012Validator":
        # Importing jsonschema takes longer than the whole launch of the standalone server.
        from jsonschema import Draft202012Validator

        return Draft202012Validator(self.schema)

    def check_schema(self) -> None:
        """Raises ValueError unless every MCP client can use the schema."""
        from jsonschema import Draft202012Validator, SchemaError

        try:
            Draft202012Validator.check_schema(dict(self.schema))
        except SchemaError as error:
            raise ValueError(f"The schema is invalid at {error.json_path}: {error.message}") from None
        if self.schema.get("type") != "object":
            raise ValueError('The root of the schema must have "type": "object".')
        for keyword in ("anyOf", "oneOf", "allOf"):
            if keyword in self.schema:
                raise ValueError(f"The schema has {keyword} at its root, which makes clients hide every tool.")

    def accept(self, arguments: object, *, names: Collection[str] = ()) -> dict[str, Any]:
        """The arguments, coerced, valid and with their defaults. Raises InvalidParams.

        In the integer fields listed in `names`, text that is not a number is kept, for the caller to resolve.
        """
        try:
            return self._accept(arguments, names)
        except InvalidParams as refused:
            complaint, quotes, _ = refused.message.partition(", got ")
            if self._quotes_values or not quotes:
                raise
            raise InvalidParams(f"{complaint}.", **refused.details) from None

    def _accept(self, arguments: object, names: Collection[str]) -> dict[str, Any]:
        accepted = coerce({} if arguments in (None, "") else arguments, self.schema)
        if not isinstance(accepted, dict):
            raise refusal((), f"must be an object, got {excerpt(accepted)}.")
        for name in self._blanks_in(accepted):
            del accepted[name]
        for error in self._validator.iter_errors(accepted):
            if not _is_name(error, names):
                raise _explain(error)
        _fill_defaults(accepted, self.schema)
        return accepted

    def blanks(self, arguments: object) -> list[str]:
        """The parameters that `accept` takes as left out, although they were sent."""
        return self._blanks_in(coerce(arguments or {}, self.schema))

    def without_client_keys(self, arguments: object) -> object:
        """For a tool's own arguments. Inside them, an unknown key is the model's, and is refused."""
        if not isinstance(arguments, dict) or arguments.keys().isdisjoint(_CLIENT_KEYS):
            return arguments
        added = {*_CLIENT_KEYS, "action"} - self.schema.get("properties", {}).keys()
        added |= {"action"} if arguments.get("action") == _CLIENT_ACTION else set()
        return {name: value for name, value in arguments.items() if name not in added}

    def _blanks_in(self, arguments: dict[str, Any]) -> list[str]:
        """Models fill in "" or [] for optional parameters that they do not use, also where that is no valid value."""
        properties, required = self.schema.get("properties", {}), self.schema.get("required", ())
        return [
            name
            for name, value in arguments.items()
            if value in ("", []) and name in properties and name not in required
            if not self._validator.evolve(schema=properties[name]).is_valid(value)
        ]


def _is_name(error: "ValidationError", names: Collection[str]) -> bool:
    return (
        error.validator == "type"
        and isinstance(error.instance, str)
        and bool(error.instance.strip())
        and error.absolute_path[0] in names
        and "integer" in types_of(subschema(error.schema))
    )


def _explain(error: "ValidationError") -> InvalidParams:
    """The library's own messages quote whole values, in Python's notation, and do not name the field."""
    path, keyword, schema = error.absolute_path, str(error.validator), subschema(error.schema)
    wanted: Any = error.validator_value
    got: Any = error.instance
    if keyword == "required":
        missing = [field_name((*path, name)) for name in wanted if name not in got]
        listed = ", ".join(f"'{name}'" for name in missing)
        return InvalidParams(f"Missing required parameter{'s' * (len(missing) > 1)} {listed}.", field=missing[0])
    if keyword == "type":
        articles = {"integer": "an ", "array": "an ", "object": "an ", "null": ""}
        expectation = "be " + " or ".join(articles.get(name, "a ") + name for name in types_of(schema))
    elif keyword == "enum":
        expectation = "be one of " + ", ".join(map(excerpt, wanted))
    else:
        expectation = _EXPECTATIONS.get(keyword, f"satisfy {keyword} {{}}").format(excerpt(wanted))
    return refusal(path, f"must {expectation}, got {excerpt(got)}.")


def _fill_defaults(value: object, schema: Mapping[str, Any]) -> None:
    if isinstance(value, list) and "items" in schema:
        for item in value:
            _fill_defaults(item, subschema(schema["items"]))
    elif isinstance(value, dict):
        for name, declared in schema.get("properties", {}).items():
            field = subschema(declared)
            if name in value:
                _fill_defaults(value[name], field)
            elif "default" in field:
                value[name] = coerce(field["default"], field, (name,))  # a copy, which the caller may change
