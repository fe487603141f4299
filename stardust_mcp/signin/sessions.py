"""How the person behind a session has proved who they are, from allauth's records in it."""

import time
from enum import Enum, auto

from allauth.account import app_settings
from allauth.account.authentication import get_authentication_records
from django.conf import settings
from django.http import HttpRequest

from stardust_mcp.signin.factors import has_second_factor

NEXT_AFTER_ENROLMENT = "next_after_enrolment"  # a key in the session


class Missing(Enum):
    ENROLMENT = auto()
    SECOND_FACTOR = auto()  # the session was opened before its user enrolled


def what_is_missing(request: HttpRequest) -> Missing | None:
    """What the session needs before it opens anything."""
    if not request.user.is_authenticated:
        return None
    methods = {record["method"] for record in get_authentication_records(request, request.user)}
    if "socialaccount" in methods:
        return None
    if has_second_factor(request.user):
        return None if "mfa" in methods else Missing.SECOND_FACTOR
    return Missing.ENROLMENT if settings.STARDUST_REQUIRE_MFA else None


def is_fresh(request: HttpRequest) -> bool:
    records = get_authentication_records(request, request.user)  # type: ignore[arg-type]
    return any(time.time() - record["at"] < app_settings.REAUTHENTICATION_TIMEOUT for record in records)
