"""Prints docs/actions.md from the registry."""

import json
import os
from itertools import groupby
from typing import Any

import django

INTRODUCTION = """\
# Actions

<!-- Written by `make reference`. Edit the actions, not this file. -->

An agent calls these through `invoke_action`, or as tools of their own in the `direct` tool set. `list_actions` gives
it the same text, for the actions that its token can call. An exact name works wherever an id is asked for.

Paged actions also take `page` (from 1) and `page_size`, and return `{total, page, page_size, records}`.
"""


def reference() -> str:
    from stardust_mcp.dispatch import registry

    by_module = sorted(registry.actions.values(), key=lambda action: action.module)
    modules = {module: list(actions) for module, actions in groupby(by_module, lambda action: action.module)}
    lines = [INTRODUCTION, "| Module | Actions |", "| --- | --- |"]
    for module, actions in modules.items():
        lines.append(f"| {module} | {', '.join(f'[{each.name}](#{each.name})' for each in actions)} |")
    for module, actions in modules.items():
        lines += ["", f"## Module {module}"]
        for action in actions:
            lines += ["", f"### {action.name}", "", action.description, "", _facts(action), *_parameters(action)]
    return "\n".join(lines) + "\n"


def _facts(action: Any) -> str:
    from stardust_mcp.dispatch.visible_actions import describe
    from stardust_mcp.sdk import Action

    varies = type(action).level_for is not Action.level_for
    needs = ", ".join(f"`{need['field']}` ({need['type']})" for need in describe(action)["required_resource"])
    level = f"Level `{action.level.label}`{' or higher, by operation' if varies else ''}"
    return f"{level}{needs and f', on {needs}'}.{' Paged.' if 'page' in action.input_schema['properties'] else ''}"


def _parameters(action: Any) -> list[str]:
    rows = []
    for name, schema in action.input_schema["properties"].items():
        if name not in ("page", "page_size"):
            kind = ", ".join(f"`{each}`" for each in schema["enum"]) if "enum" in schema else _type(schema)
            default = f"`{json.dumps(schema['default'])}`" if "default" in schema else ""
            cells = [f"`{name}`", kind, "required" if name in action.input_schema.get("required", ()) else default]
            rows.append(f"| {' | '.join(cells)} | {schema.get('description', '').replace('|', '&#124;')} |")
    return ["", "| Parameter | Type | Default | Meaning |", "| --- | --- | --- | --- |", *rows] if rows else []


def _type(schema: Any) -> str:
    return schema["type"] if isinstance(schema["type"], str) else " or ".join(schema["type"])


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "stardust_mcp.settings"
    django.setup()
    print(reference(), end="")
