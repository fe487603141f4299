"""What follows when a second factor is added, removed or used."""

from typing import Any

from allauth.account.internal.flows.login import record_authentication
from allauth.mfa import signals
from allauth.mfa.models import Authenticator
from django.contrib import messages
from django.contrib.auth.models import User
from django.dispatch import receiver
from django.http import HttpRequest

from stardust_mcp.audit.people import record_second_factor
from stardust_mcp.audit.recorder import record_change
from stardust_mcp.core.actor import Actor
from stardust_mcp.core.addresses import caller_address
from stardust_mcp.signin import factors, used_codes

_ACTIONS = {
    signals.authenticator_added: "mfa_enrol",
    signals.authenticator_removed: "mfa_remove",
    signals.authenticator_reset: "mfa_new_recovery_codes",
}


@receiver(list(_ACTIONS))
def audit_change(signal: Any, request: HttpRequest, user: User, authenticator: Authenticator, **_: Any) -> None:
    details = {"user": user.username} | factors.describe(authenticator)
    record_change(Actor.of_request(request), _ACTIONS[signal], details, [user], caller_ip=caller_address(request))


@receiver(signals.authenticator_added)
def count_enrolment_as_use(request: HttpRequest, user: User, authenticator: Authenticator, **_: Any) -> None:
    if authenticator.type == Authenticator.Type.TOTP:
        used_codes.mark_used(authenticator, request.POST["code"])
    if authenticator.type in factors.TYPES:
        record_authentication(request, user, "mfa", id=authenticator.pk, type=authenticator.type)
        request.session.cycle_key()  # so that an earlier copy of the cookie gains nothing


@receiver(signals.authenticator_reset)
def keep_session_open(request: HttpRequest, user: User, authenticator: Authenticator, **_: Any) -> None:
    """It may have been opened by one of the former recovery codes, and has yet to show the new ones."""
    record_authentication(request, user, "mfa", id=authenticator.pk, type=authenticator.type)


@receiver(signals.authenticator_used)
def audit_use(request: HttpRequest, user: User, authenticator: Authenticator, reauthenticated: bool, **_: Any) -> None:
    record_second_factor(request, user, factors.describe(authenticator))
    if reauthenticated:
        request.session.cycle_key()
    if authenticator.type == Authenticator.Type.RECOVERY_CODES:
        authenticator.refresh_from_db()
        left = len(authenticator.wrap().get_unused_codes())
        messages.warning(request, f"That recovery code is used up. You have {left} left.")
