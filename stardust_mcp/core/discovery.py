"""Finding what the installed apps declare."""

from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from django.apps import apps


def app_modules(name: str) -> Iterator[tuple[str, Path]]:
    """The dotted name and the file of the module `name` in each app that has one, without importing it."""
    for app in apps.get_app_configs():
        if (spec := find_spec(f"{app.name}.{name}")) and spec.origin:
            yield spec.name, Path(spec.origin)


def declared_in_apps(module: str, attribute: str) -> list[Any]:
    """The items of a list that our own apps declare, the lowest app's first."""
    names = (name for name, _ in app_modules(module) if name.startswith("stardust_mcp."))
    return [item for name in names for item in getattr(import_module(name), attribute, ())]
