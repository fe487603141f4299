"""A comma list of modules and action names, as a token's own list and McpActionSet are written."""

import re
from collections.abc import Collection

from django.core.exceptions import ValidationError

from stardust_mcp.protocol.arguments import suggest

EVERYTHING = "*"

# All three are filled when the actions are discovered.
known_names: set[str] = set()
source_modules: set[str] = set()  # those whose actions are rows: see ActionSource
permissions: dict[str, Collection[str]] = {}  # by action: see Action.permissions


def names_in(action_set: str) -> Collection[str]:
    return [name for part in action_set.split(",") if (name := part.strip().lower())]


def includes(action_set: str, action: str, module: str) -> bool:
    return action_set == EVERYTHING or any(name in (EVERYTHING, action, module) for name in names_in(action_set))


def source_module_of(name: str) -> str | None:
    """The module whose rows could have an action of this name."""
    return next((module for module in source_modules if re.fullmatch(f"{module}_[a-z0-9_]{{1,64}}", name)), None)


def validate_action_set(action_set: str) -> None:
    """An action that is a row is not looked up: it may be another team's, or deleted since the list was written."""
    for name in names_in(action_set):
        if name != EVERYTHING and name not in known_names and not source_module_of(name):
            raise ValidationError(f"{name!r} is neither a module nor an action.{suggest(name, known_names)}")
