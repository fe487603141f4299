"""The actions as a principal sees them."""

from typing import Any

from stardust_mcp.access import authorization
from stardust_mcp.access.principal import Principal
from stardust_mcp.access.scope import Level, Scope
from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.dispatch import registry
from stardust_mcp.dispatch.action import BaseAction, Need
from stardust_mcp.protocol.arguments import suggest
from stardust_mcp.protocol.failures import NotFound


def within(scope: Scope) -> list[BaseAction[Any]]:
    """The installed actions, and then those of the sources that the scope could use."""
    return [
        *registry.actions.values(),
        *(each for source in registry.sources.values() for each in source.usable_by(scope)),
    ]


def everything() -> list[BaseAction[Any]]:
    return within(Scope.everything(SYSTEM))


def callable_by(caller: Principal, *, with_follow_ups: bool = False) -> list[BaseAction[Any]]:
    """`with_follow_ups` is for a client that can call only what is listed."""
    return [
        action
        for action in within(caller.scope)
        if authorization.may_call(caller, action.name, action.module) or (with_follow_ups and action.follows_up)
        if _has_grants(caller, action)
    ]


def find(caller: Principal, name: str) -> BaseAction[Any]:
    name = name.strip().lower()
    if action := named(caller, name):
        return action
    hint = suggest(name, [action.name for action in callable_by(caller)])
    raise NotFound(f"There is no action {name!r}.{hint} list_actions shows them all.")


def named(caller: Principal, name: str) -> BaseAction[Any] | None:
    """An installed action costs no query."""
    source = registry.source_of(name)
    return source.find(caller.scope, name) if source else registry.actions.get(name)


def describe(action: BaseAction[Any]) -> dict[str, Any]:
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


def _has_grants(caller: Principal, action: BaseAction[Any]) -> bool:
    required = (need.model.grant_paths for need in action.needs if not need.within and not action.is_optional(need))
    return (action.level == Level.READ or caller.scope.highest >= action.level) and all(
        caller.scope.covers_any(types, action.level) for types in required if types
    )
