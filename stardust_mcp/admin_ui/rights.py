"""What the person behind a request may see and do: by a Django permission everywhere, or by a role in a project."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from django.db.models import Model
from django.http import HttpRequest, HttpResponseBase

from stardust_mcp.access import principal
from stardust_mcp.access.principal import Principal
from stardust_mcp.access.resource import Resource
from stardust_mcp.access.scope import Level
from stardust_mcp.core.actor import Actor, acting_as

View = Callable[[HttpRequest], HttpResponseBase]

current_request: ContextVar[HttpRequest] = ContextVar("request")  # for list columns and filters, which get none


def remember_request(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        previous = current_request.set(request)
        try:
            with acting_as(lambda: Actor.of_request(request)):
                return get_response(request)
        finally:
            current_request.reset(previous)

    return middleware


def principal_of(request: HttpRequest) -> Principal:
    user: Any = request.user
    if not hasattr(user, "principal"):
        user.principal = principal.for_user(user)
    found: Principal = user.principal
    return found


def holds(request: HttpRequest, permission: str) -> bool:
    """A Django permission, as app_label.codename."""
    return permission in principal_of(request).permissions


def allows(request: HttpRequest, row: Model, permission: str, level: int = Level.READ) -> bool:
    """For a part of a row's page that shows other rows of the same project."""
    scope = principal_of(request).scope
    return holds(request, permission) or (isinstance(row, Resource) and row.project_ids <= scope.project_ids(level))
