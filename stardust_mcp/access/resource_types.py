"""How each type of resource is searched and shown. An app lists its own in `resource_types.RESOURCE_TYPES`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from django.db.models import QuerySet

from stardust_mcp.access.resource import Resource
from stardust_mcp.access.scope import Scope

R = TypeVar("R", bound=Resource)


@dataclass(frozen=True)
class ResourceType(Generic[R]):
    model: type[R]
    search_fields: tuple[str, ...]
    describe: Callable[[R], dict[str, Any]]  # one flat object, made without further queries
    prepare: Callable[[QuerySet[R], Scope], QuerySet[R]] = lambda rows, scope: rows  # joins and counts for `describe`
