"""A comma list of modules and action names, as a token's own list and McpActionSet are written."""

from collections.abc import Collection

from django.core.exceptions import ValidationError

from stardust_mcp.protocol.arguments import suggest

EVERYTHING = "*"

# Both are filled when the actions are discovered.
known_names: set[str] = set()
permissions: dict[str, Collection[str]] = {}  # by action: see Action.permissions


def names_in(action_set: str) -> Collection[str]:
    return [name for part in action_set.split(",") if (name := part.strip().lower())]


def includes(action_set: str, action: str, module: str) -> bool:
    return action_set == EVERYTHING or any(name in (EVERYTHING, action, module) for name in names_in(action_set))


def validate_action_set(action_set: str) -> None:
    for name in names_in(action_set):
        if name != EVERYTHING and name not in known_names:
            raise ValidationError(f"{name!r} is neither a module nor an action.{suggest(name, known_names)}")
