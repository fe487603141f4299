"""A step's `expect` in words. A schema that words would not say exactly is shown as it is."""

import json
from typing import Any

_RELATIONS = {
    "const": "is",
    "enum": "is one of",
    "minimum": "is at least",
    "maximum": "is at most",
    "exclusiveMinimum": "is above",
    "exclusiveMaximum": "is below",
    "pattern": "matches",
}


def in_words(expect: dict[str, Any]) -> str:
    properties, required = expect.get("properties", {}), expect.get("required", [])
    is_simple = (
        expect.keys() <= {"type", "properties", "required"}
        and expect.get("type", "object") == "object"
        and all(name.isidentifier() for name in [*properties, *required])
        and all(isinstance(each, dict) and each and each.keys() <= _RELATIONS.keys() for each in properties.values())
    )
    if not (is_simple and (properties or required)):
        return json.dumps(expect, indent=2, ensure_ascii=False)
    conditions = [
        f"{name} {_RELATIONS[keyword]} {json.dumps(value, ensure_ascii=False)}"
        + ("" if name in required else ", or absent")
        for name, schema in properties.items()
        for keyword, value in schema.items()
    ]
    return "\n".join([*conditions, *(f"{name} is present" for name in required if name not in properties)])
