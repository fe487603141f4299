"""A project's members, as an inventory lists them."""

from typing import Any, TypeVar
from unicodedata import normalize

from django.contrib.auth.models import Group, User
from django.core.exceptions import ValidationError

from stardust_mcp.access.models import Membership
from stardust_mcp.access.scope import Role

M = TypeVar("M", User, Group)


def replace_all(project_id: int, rows: list[dict[str, Any]]) -> bool:
    """Makes these the project's members, and returns whether that changed anything."""
    wanted = set(map(_resolve, rows))
    members = Membership.objects.filter(project_id=project_id)
    present = list(members.values_list("pk", "user", "group", "role"))
    removed, _ = members.filter(pk__in=[row[0] for row in present if row[1:] not in wanted]).delete()
    added = Membership.objects.bulk_create(
        Membership(project_id=project_id, user_id=user, group_id=group, role=role)
        for user, group, role in sorted(wanted - {row[1:] for row in present}, key=str)
    )
    return bool(removed or added)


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
