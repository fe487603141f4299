"""Pages and buttons of our own on a model's admin. Each needs a permission, and shows a Failure as a message."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from stardust_mcp.dispatch import registry

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class CustomView:
    name: str
    label: str
    permission: str  # view, change, add or delete on this model, or any permission as app_label.codename; a|b is either
    on_row: bool
    post_only: bool
    route: str = ""
    when: Callable[[Any], object] | None = None
    confirm: str = ""
    danger: bool = False
    level: int | None = None  # at which a role suffices, where the admin's `member_levels` do not say

    @property
    def path(self) -> str:
        return f"{'<int:object_id>/' if self.on_row else ''}{self.route or self.name.replace('_', '-')}/"


def button(
    label: str,
    *,
    action: str = "",
    permission: str = "change",
    level: int | None = None,
    on_row: bool = True,
    when: Callable[[Any], object] | None = None,
    confirm: str = "",
    danger: bool = False,
) -> Callable[[F], F]:
    """A POST button above a row's page, or above the list. The method returns a message or a response.

    One that runs an `action` needs what that needs. `when(row)` only hides the button: the page may be stale,
    so the operation checks for itself.
    """

    def mark(method: F) -> F:
        needed, lowest = _needs(action, permission, level)
        vars(method)["custom_view"] = CustomView(
            method.__name__, label, needed, on_row, True, when=when, confirm=confirm, danger=danger, level=lowest
        )
        return method

    return mark


def page(
    label: str = "",
    *,
    action: str = "",
    permission: str = "view",
    level: int | None = None,
    on_row: bool = False,
    route: str = "",
    when: Callable[[Any], object] | None = None,
) -> Callable[[F], F]:
    """A page, linked from the list or from a row's page if it has a label. `route` may hold further parameters."""

    def mark(method: F) -> F:
        needed, lowest = _needs(action, permission, level)
        vars(method)["custom_view"] = CustomView(
            method.__name__, label, needed, on_row, False, route, when, level=lowest
        )
        return method

    return mark


def _needs(action: str, permission: str, level: int | None) -> tuple[str, int | None]:
    declared = registry.actions[action] if action else None
    return ("|".join(declared.permissions), declared.level) if declared else (permission, level)
