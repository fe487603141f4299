"""Failed second factors count towards the lockout of their address, and wrong codes also towards their user's."""

from collections.abc import Callable
from typing import TypeVar

from axes.handlers.proxy import AxesProxyHandler
from axes.models import AccessAttempt
from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpRequest
from django.utils import timezone

from stardust_mcp.audit.attempts import count_failure
from stardust_mcp.audit.people import record_second_factor
from stardust_mcp.core.addresses import caller_address
from stardust_mcp.signin.models import WrongCode

T = TypeVar("T")


def attempt(request: HttpRequest, user: User, verify: Callable[[], T], *, is_code: bool) -> T:
    """Runs `verify`, which raises ValidationError, unless a lockout holds. Each user's attempts run one at a time.

    A passkey cannot be guessed, so it stays usable while someone else guesses at the user's codes.
    """
    credentials = {"username": user.username}
    with transaction.atomic():
        User.objects.select_for_update(no_key=True).get(pk=user.pk)
        if not AxesProxyHandler.is_allowed(request, credentials):
            request.axes_locked_out = True  # type: ignore[attr-defined]  # its middleware then answers
            is_locked = True
        else:
            is_locked = is_code and _wrong_codes(user) >= settings.AXES_FAILURE_LIMIT
        if not is_locked:
            try:
                return verify()
            except ValidationError as error:
                refusal = error
            AxesProxyHandler.user_login_failed(__name__, credentials, request)
            if is_code:
                WrongCode.objects.create(
                    user=user, attempt=AccessAttempt.objects.filter(**credentials).latest("attempt_time")
                )
    if is_locked:
        count_failure(caller_address(request), "A second factor was tried during a lockout.")
        raise ValidationError("Too many wrong codes were entered for this user. Codes are refused for 15 minutes.")
    record_second_factor(request, user, {"factor": "code" if is_code else "passkey"}, refusal.messages[0])
    raise refusal


def _wrong_codes(user: User) -> int:
    return WrongCode.objects.filter(user=user, time__gt=timezone.now() - settings.AXES_COOLOFF_TIME).count()
