"""The actions as a token sees them."""

from typing import Any

from stardust_mcp.access import authorization
from stardust_mcp.access.principal import Principal
from stardust_mcp.access.scope import Level
from stardust_mcp.dispatch import registry
from stardust_mcp.protocol.arguments import suggest
from stardust_mcp.protocol.failures import NotFound
from stardust_mcp.sdk import Action, Need


def callable_by(token: Principal) -> list[Action]:
    return [action for action in registry.actions.values() if _can_call(token, action)]


def find(token: Principal, name: str) -> Action:
    name = name.strip().lower()
    if name not in registry.actions:
        hint = suggest(name, [action.name for action in callable_by(token)])
        raise NotFound(f"There is no action {name!r}.{hint} list_actions shows them all.")
    return registry.actions[name]


def describe(action: Action) -> dict[str, Any]:
    return {
        "name": action.name,
        "description": action.description,
        "module": action.module,
        "level": action.level.label,
        "input_schema": action.input_schema,
        "required_resource": [
            {"type": _grant_type(need), "field": need.field, "optional": action.is_optional(need)}
            for need in action.needs
            if not need.within
        ],
    }


def _grant_type(need: Need) -> str:
    return str(next(iter(need.model.grant_paths), need.model.resource_type))


def _can_call(token: Principal, action: Action) -> bool:
    required = (need.model.grant_paths for need in action.needs if not need.within and not action.is_optional(need))
    return (
        authorization.may_call(token, action.name, action.module)
        and (action.level == Level.READ or token.scope.highest >= action.level)
        and all(token.scope.covers_any(types, action.level) for types in required if types)
    )
