"""Keeps the user of an outside identity in step with what the provider says."""

import re
from contextlib import suppress
from itertools import count
from unicodedata import normalize

from allauth.socialaccount.models import SocialAccount
from django.conf import settings
from django.contrib.auth.models import Group, User
from django.db import IntegrityError, transaction
from django.db.models import Q
from django.http import HttpRequest

from stardust_mcp.access.models import Membership
from stardust_mcp.audit.people import record_refused_login
from stardust_mcp.audit.recorder import record_change
from stardust_mcp.core.actor import Actor, ActorKind
from stardust_mcp.core.addresses import caller_address
from stardust_mcp.signin.sso.errors import Refused
from stardust_mcp.signin.sso.identity import Identity

_PROVIDER = Actor(ActorKind.SYSTEM, "single sign-on")
_MAX_NAME = 140  # Django's columns hold 150, which leaves room for a number


def admit(request: HttpRequest, identity: Identity) -> SocialAccount:
    """Raises Refused only after the update, so that whoever has lost their groups also loses their tokens' rights."""
    account = _synchronize(identity, caller_address(request))
    user = account.user if account else None
    if user and not user.is_active:
        reason = f"The user {user.username} is deactivated here. Ask an administrator."
    elif account and user and (user.is_staff or _has_role(user)):
        return account
    else:
        reason = f"You have no role in any project. Ask a project's admin to add you. {identity.about_groups}"
    # No username has a colon, so a stranger cannot appear in the audit as one of our users.
    user = user or User(username=f"sso:{_plain_name(identity)}")
    record_refused_login(request, user, {"issuer": identity.issuer, "subject": identity.subject}, reason)
    raise Refused(reason)


def _synchronize(identity: Identity, address: str) -> SocialAccount | None:
    with suppress(IntegrityError):  # another first login took the identity or the name at this moment
        return _create_or_update(identity, address)
    return _create_or_update(identity, address)


@transaction.atomic
def _create_or_update(identity: Identity, address: str) -> SocialAccount | None:
    groups = [group for group in Group.objects.all() if normalize("NFC", group.name) in identity.groups]
    is_superuser = normalize("NFC", settings.STARDUST_OIDC_ADMIN_GROUP) in identity.groups
    # Django's permissions count only for staff.
    is_staff = is_superuser or Group.permissions.through.objects.filter(group__in=groups).exists()

    key = {"provider": identity.issuer, "uid": identity.subject}
    account = SocialAccount.objects.select_for_update(no_key=True).select_related("user").filter(**key).first()
    if is_new := account is None:
        if not (is_staff or Membership.objects.filter(group__in=groups).exists()):
            return None
        account = SocialAccount.objects.create(user=User.objects.create_user(_free_name(identity)), **key)

    user = account.user
    before = _rights(user)
    user.groups.set(groups)
    values = {
        "is_superuser": is_superuser,
        "is_staff": is_staff,
        "email": identity.email[:254],
        "first_name": identity.first_name[:_MAX_NAME],
        "last_name": identity.last_name[:_MAX_NAME],
    }
    User.objects.filter(pk=user.pk).update(**values)
    user.refresh_from_db()
    changes = {name: {"from": before[name], "to": now} for name, now in _rights(user).items() if now != before[name]}
    if changes:
        details = {"name": user.username, "issuer": identity.issuer, "subject": identity.subject} | changes
        record_change(_PROVIDER, "user_create" if is_new else "user_change", details, [user], caller_ip=address)
    return account


def _rights(user: User) -> dict[str, object]:
    groups = sorted(user.groups.values_list("name", flat=True))
    return {"groups": groups, "is_superuser": user.is_superuser, "is_staff": user.is_staff}


def _has_role(user: User) -> bool:
    return Membership.objects.filter(Q(user=user) | Q(group__user=user)).exists()


def _plain_name(identity: Identity) -> str:
    """In the characters that Django allows."""
    return re.sub(r"[^\w.@+-]+", "-", normalize("NFKC", identity.username)).strip("-")[:_MAX_NAME] or "user"


def _free_name(identity: Identity) -> str:
    name = _plain_name(identity)
    taken = {each.casefold() for each in User.objects.values_list("username", flat=True)}
    candidates = (name if number == 1 else f"{name}-{number}" for number in count(1))
    return next(each for each in candidates if each.casefold() not in taken)
