from functools import cache, partial
from typing import Any

from django.contrib import admin
from django.http import HttpRequest

_THEME = ("site_title", "styles", "scripts", "colors", "border_radius", "theme")


def admin_theme(request: HttpRequest) -> dict[str, Any]:
    """What signin/base.html needs from a view that is not the admin's. Computed only when a template asks."""
    context = cache(lambda: admin.site.each_context(request))
    return {name: partial(lambda key: context()[key], name) for name in _THEME}
