"""What `doctor` says about second factors."""

from typing import Literal

from allauth.mfa.models import Authenticator
from django.conf import settings
from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.contrib.auth.models import User

from stardust_mcp.core import crypto
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.signin import factors


def second_factor() -> tuple[Literal["ok", "warning", "failure"], str]:
    coded = Authenticator.objects.exclude(type=Authenticator.Type.WEBAUTHN).select_related("user")
    if names := sorted({each.user.username for each in coded if not _is_readable(each)}):
        return "failure", (
            f"The codes of {', '.join(names)} were stored under another secret key. "
            "Put that key back, or run `user reset-mfa NAME`."
        )
    users = User.objects.filter(is_active=True).exclude(password__startswith=UNUSABLE_PASSWORD_PREFIX)
    without = users.exclude(authenticator__type__in=factors.TYPES).order_by("username")
    names = list(without.values_list("username", flat=True))
    count = f"{len(names)} of {users.count()} users with a password have none"
    if not settings.STARDUST_REQUIRE_MFA:
        return "ok", f"It is optional (STARDUST_REQUIRE_MFA). {count}."
    if names:
        return "warning", (
            f"It is required, but {count} yet, such as {', '.join(names[:5])}. "
            "Whoever knows such a password can enrol in their place."
        )
    return "ok", "It is required, and every user with a password has one."


def _is_readable(authenticator: Authenticator) -> bool:
    try:
        crypto.decrypt(authenticator.data["secret" if authenticator.type == Authenticator.Type.TOTP else "seed"])
    except Failed:
        return False
    return True
