"""A project's members, as an inventory lists them."""

from typing import Any, TypeVar
from unicodedata import normalize

from django.contrib.auth.models import Group, User
from django.core.exceptions import ValidationError

from stardust_mcp.access.models import Membership
from stardust_mcp.access.resource import Resource
from stardust_mcp.access.scope import Role
from stardust_mcp.audit.recorder import record_change
from stardust_mcp.core.actor import current_actor

M = TypeVar("M", User, Group)


def replace_all(project: Resource, rows: list[dict[str, Any]]) -> list[str]:
    """Makes these the project's members, and returns who gained or lost which role."""
    wanted = set(map(_resolve, rows))
    members = Membership.objects.filter(project_id=project.pk).select_related("user", "group").order_by("pk")
    present = {each: (each.user_id, each.group_id, each.role) for each in members}
    removed = [each for each, key in present.items() if key not in wanted]
    members.filter(pk__in=[each.pk for each in removed]).delete()
    added = Membership.objects.bulk_create(
        Membership(project_id=project.pk, user_id=user, group_id=group, role=role)
        for user, group, role in sorted(wanted - set(present.values()), key=str)
    )
    changes = [*(f"added {each}" for each in added), *(f"removed {each}" for each in removed)]
    if changes:
        record_change(current_actor(), "project_change", {"name": str(project), "members": changes}, [project])
    return changes


def user_named(name: str) -> User:
    if user := _named(User, "username", name):
        return user
    raise ValidationError(f"There is no user named {name.strip()!r}.")


def group_named(name: str) -> Group | None:
    return _named(Group, "name", name)


def _named(model: type[M], field: str, name: str) -> M | None:
    """In any letter case, unless that leaves a choice: Django tells Ops from ops."""
    name = normalize("NFC", name.strip())  # macOS may write é as e and an accent
    rows = model._default_manager.all()
    # Compared here, since SQLite ignores the case of ASCII letters only.
    alike = [each for each in rows.values_list(field, flat=True) if normalize("NFC", each).lower() == name.lower()]
    found = list(rows.filter(**{f"{field}__in": [name] if name in alike else alike}))
    if len(found) > 1:
        raise ValidationError(f"{name!r} could be {' or '.join(map(str, found))}. Give the exact letter case.")
    return found[0] if found else None


def _resolve(row: dict[str, Any]) -> tuple[int | None, int | None, str]:
    user, group, role = (row.get(key) or "" for key in ("user", "group", "role"))
    if not all(isinstance(value, str) for value in (user, group, role)) or bool(user.strip()) == bool(group.strip()):
        raise ValidationError("Each member has a role and either a user or a group, as in {user: lead, role: admin}.")
    if (role := role.strip().lower()) not in Role.values:
        given = repr(role) if role else "missing"
        raise ValidationError(f"The role of {user or group} is {given}; expected one of {', '.join(Role.values)}.")
    if user.strip():
        return user_named(user).pk, None, role
    if (found := group_named(group)) is None:
        found = Group(name=normalize("NFC", group.strip()))
        found.full_clean()
        found.save()
    return None, found.pk, role
