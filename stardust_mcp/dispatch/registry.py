"""The actions and resource types, found at start-up. A faulty one stops start-up and names its file."""

import inspect
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from django.core.exceptions import ImproperlyConfigured

import actions as built_in
from stardust_mcp.access import action_set
from stardust_mcp.access.resource import Resource
from stardust_mcp.access.resource_types import ResourceType
from stardust_mcp.access.scope import Level
from stardust_mcp.core.discovery import app_modules, declared_in_apps
from stardust_mcp.dispatch.action import BaseAction
from stardust_mcp.dispatch.action_source import ActionSource

_NAME = re.compile(r"[a-z][a-z0-9_]{0,63}")

actions: dict[str, BaseAction[Any]] = {}
sources: dict[str, ActionSource] = {}  # by module
resource_types: dict[str, ResourceType[Any]] = {}


def load() -> None:
    resource_types.update(
        (each.model.resource_type, each) for each in declared_in_apps("resource_types", "RESOURCE_TYPES")
    )
    found: dict[str, BaseAction[Any]] = {}
    roots = [(built_in.__name__, Path(built_in.__file__)), *app_modules("mcp_actions")]
    for name, path in (file for root in roots for file in _files_of(*root)):
        try:
            module = import_module(name)
            sources.update((each.module, each()) for each in _classes_in(module, ActionSource))
            for action in _actions_in(module):
                _check(action)
                if action.name in found:
                    raise ValueError(f"{action.name} is declared in {inspect.getfile(type(found[action.name]))} too")
                found[action.name] = action
        except Exception as error:
            raise ImproperlyConfigured(f"The actions in {path} cannot be loaded: {error}") from error
    actions.update(sorted(found.items()))
    action_set.known_names.update(actions, modules())
    action_set.source_modules.update(sources)
    action_set.permissions.update((name, action.permissions) for name, action in actions.items())


def modules() -> set[str]:
    return {*sources, *(action.module for action in actions.values())}


def source_of(name: str) -> ActionSource | None:
    """The source to ask for an action of this name."""
    return None if name in actions else sources.get(action_set.source_module_of(name) or "")


def check_schemas() -> None:
    """Apart from `load`, since it is slow and only a server needs it."""
    for action in actions.values():
        try:
            action.parameters.check_schema()
        except ValueError as error:
            raise ImproperlyConfigured(f"{inspect.getfile(type(action))}: {action.name}: {error}") from error


def _files_of(name: str, path: Path) -> Iterator[tuple[str, Path]]:
    """The module and, if it is a package, every file below it: a new folder needs no __init__.py."""
    yield name, path
    if path.name == "__init__.py":
        for file in sorted(path.parent.rglob("[!._]*.py")):
            yield ".".join([name, *file.relative_to(path.parent).with_suffix("").parts]), file


def _actions_in(module: ModuleType) -> Iterator[BaseAction[Any]]:
    for declared in _classes_in(module, BaseAction):
        if not hasattr(declared, "name"):
            raise ValueError(f"{declared.__name__} has no name (a base class belongs in a file that starts with _)")
        yield declared()


def _classes_in(module: ModuleType, base: type) -> list[Any]:
    classes = (value for value in vars(module).values() if inspect.isclass(value))
    return [each for each in classes if each.__module__ == module.__name__ and issubclass(each, base)]


def _check(action: BaseAction[Any]) -> None:
    for attribute in ("name", "module"):
        if not _NAME.fullmatch(getattr(action, attribute, "")):
            raise ValueError(f"{type(action).__name__} needs a {attribute} of lower-case letters, digits and _")
    if not isinstance(getattr(action, "level", None), Level):
        raise ValueError(f"{action.name} needs a level, such as Level.READ")
    if not action.description:
        raise ValueError(f"{action.name} needs a docstring, which is its description")
    if not hasattr(action, "input_schema"):
        raise ValueError(f"{action.name} needs an input_schema")
    for need in action.needs:
        if need.field not in action.input_schema.get("properties", {}) or not issubclass(need.model, Resource):
            raise ValueError(f"{action.name}: the need {need.field!r} must name a parameter and a resource's model")
