"""A user's second factors."""

from allauth.mfa.models import Authenticator
from axes.utils import reset as unlock
from django.contrib.auth import SESSION_KEY
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.db import transaction
from django.utils import timezone

from stardust_mcp.audit.recorder import record_change
from stardust_mcp.core.actor import Actor

TYPES = (Authenticator.Type.TOTP, Authenticator.Type.WEBAUTHN)  # recovery codes only stand in for these


def describe(authenticator: Authenticator) -> dict[str, str]:
    """For the audit."""
    if authenticator.type == Authenticator.Type.WEBAUTHN:
        return {"factor": "passkey", "name": str(authenticator)}
    return {"factor": authenticator.type}


@transaction.atomic
def reset(actor: Actor, user: User) -> int:
    """Returns how many were removed. The user's sessions end too, since a lost device may hold one."""
    authenticators = Authenticator.objects.filter(user=user)
    removed = [describe(each) for each in authenticators.order_by("pk")]
    if not removed:
        return 0
    authenticators.delete()
    for session in Session.objects.filter(expire_date__gt=timezone.now()):
        if session.get_decoded().get(SESSION_KEY) == str(user.pk):
            session.delete()
    unlock(username=user.username)
    record_change(actor, "mfa_reset", {"user": user.username, "removed": removed}, [user])
    return len(removed)
