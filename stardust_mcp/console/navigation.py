"""The admin's sidebar. Each registered model appears in the group of its app, for the users who may see it."""

from collections.abc import Iterator
from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import escape

_GROUPS = {
    "Agents": ("access", "audit", "console"),
    "Fleet": ("fleet", "runbooks"),
    "Apps": ("catalog", "configs"),
    "Releases": ("releases",),
    "Monitoring": ("changes", "monitor"),
    "Gateway": ("gateway",),
    "Settings": ("core", "auth", "axes"),
}
_FOLDED = {"Gateway", "Settings"}
_GROUP_OF = {app: group for group, labels in _GROUPS.items() for app in labels}


def sidebar(request: HttpRequest) -> list[dict[str, Any]]:
    home = {"title": "Home", "icon": "home", "link": reverse("admin:index")}
    groups: dict[str, list[dict[str, Any]]] = {"": [home]} | {group: [] for group in _GROUPS}
    listed = [
        (admin.site.get_model_admin(entry["model"]), _GROUP_OF.get(app["app_label"], app["name"]), entry)
        for app in admin.site.get_app_list(request)
        for entry in app["models"]
        if entry["admin_url"]
    ]
    for model_admin, group, entry in sorted(listed, key=lambda each: getattr(each[0], "position", 50)):
        groups.setdefault(group, []).extend(_items(request, model_admin, entry["name"], entry["admin_url"]))
    _mark_active([item for items in groups.values() for item in items], request.path)
    return [
        {"title": title, "items": items, "collapsible": title in _FOLDED} for title, items in groups.items() if items
    ]


def _items(request: HttpRequest, model_admin: object, name: str, url: str) -> Iterator[dict[str, Any]]:
    """An extra app's admin need not stand on our base, hence the defaults. `icon` names a Material Symbol."""
    for title, icon, url_name in getattr(model_admin, "sidebar_links", ()):
        yield {"title": escape(title), "icon": icon, "link": reverse(url_name)}
    if getattr(model_admin, "in_sidebar", True):
        yield {
            "title": escape(getattr(model_admin, "sidebar_title", name)),
            "icon": getattr(model_admin, "icon", "list"),
            "link": url,
            "badge": getattr(model_admin, "sidebar_count", lambda _: 0)(request),
        }


def _mark_active(items: list[dict[str, Any]], path: str) -> None:
    """The longest link that leads to the page: the theme would mark every one."""
    leading = [item["link"] for item in items[1:] if path.startswith(item["link"])]
    for item in items:
        item["active"] = item["link"] == max(leading, key=len, default=path)
