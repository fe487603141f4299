"""How the person behind a session has proved who they are, from allauth's records in it."""

import time
from enum import Enum, auto

from allauth.account import app_settings
from allauth.account.authentication import get_authentication_records
from allauth.mfa.models import Authenticator
from django.conf import settings
from django.http import HttpRequest

from stardust_mcp.signin import factors

NEXT_AFTER_ENROLMENT = "next_after_enrolment"  # a key in the session


class Missing(Enum):
    ENROLMENT = auto()
    SECOND_FACTOR = auto()  # the session has given none of those that its user has


def what_is_missing(request: HttpRequest) -> Missing | None:
    """What the session needs before it opens anything."""
    if not request.user.is_authenticated:
        return None
    records = get_authentication_records(request, request.user)
    if any(record["method"] == "socialaccount" for record in records):
        return None
    enrolled = dict(Authenticator.objects.filter(user=request.user).values_list("pk", "type"))
    if any(kind in factors.TYPES for kind in enrolled.values()):
        # One that was removed since proves nothing: anyone with the password may have enrolled it.
        is_proved = any(record["method"] == "mfa" and record["id"] in enrolled for record in records)
        return None if is_proved else Missing.SECOND_FACTOR
    return Missing.ENROLMENT if settings.STARDUST_REQUIRE_MFA else None


def is_fresh(request: HttpRequest) -> bool:
    records = get_authentication_records(request, request.user)  # type: ignore[arg-type]
    return any(time.time() - record["at"] < app_settings.REAUTHENTICATION_TIMEOUT for record in records)
