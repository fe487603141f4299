"""`{% load ui %}`: the pieces of `admin_ui.html` as filters."""

from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

from django import template
from django.apps import apps
from django.contrib import admin
from django.db.models import Model

from stardust_mcp.admin_ui import html, rights
from stardust_mcp.core.text import visible

register = template.Library()
_BLOCKS = (html.copyable, html.diff, html.exactly, html.output, html.pre)
for piece in (*_BLOCKS, html.ago, html.badge, html.code, html.link, visible):
    register.filter(piece.__name__, piece)


@register.filter
def permitted(permission: str) -> bool:
    """In place of `perms`: whether the person may view, add or change any row of a model, by a role too."""
    app_label, _, codename = permission.partition(".")
    verb, _, model_name = codename.partition("_")
    model_admin: Any = admin.site.get_model_admin(apps.get_model(app_label, model_name))
    return bool(model_admin.permits(rights.current_request.get(), verb))


@register.filter
def with_headings(cells: Iterable[object], headings: Iterable[str]) -> list[tuple[object, str | None]]:
    """For a phone, which shows each heading beside its cell."""
    return list(zip_longest(cells, headings))


@register.filter
def allows(row: Model, permission: str) -> bool:
    return rights.allows(rights.current_request.get(), row, permission)
