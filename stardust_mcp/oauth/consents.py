"""Recording a consent, and ending one."""

import secrets
from typing import Any

from django.db import transaction
from django.dispatch import receiver
from django.utils import timezone
from oauth2_provider.models import Application

from stardust_mcp.access import tokens
from stardust_mcp.access.models import Grant, Token
from stardust_mcp.access.signals import token_reset
from stardust_mcp.core.actor import Actor, ActorKind, acting_as
from stardust_mcp.oauth.models import Consent, Registration


def record(code: Any, token: Token, grants: list[Grant]) -> None:
    """Issues the token that the toolkit's `code` stands for. Nobody is told the token's own secret."""
    client: Any = code.application
    token.owner = code.user
    token.name = f"{client.name[:40] or 'OAuth client'} for {code.user.get_username()[:40]} ({secrets.token_hex(3)})"
    token.remark = f"By OAuth, for the client {client.client_id}, which returned to {code.redirect_uri}"
    tokens.issue(token, grants)
    Consent.objects.create(token=token, application=client, code=code, resource=code.resource[0])
    Registration.objects.filter(application=client).delete()
    note_use(client.pk)


def note_use(client_id: int) -> None:
    Application.objects.filter(pk=client_id).update(updated=timezone.now())


@transaction.atomic
def revoke(consent: Consent) -> None:
    """At the client's own request. The token stays in the list, disabled."""
    token = consent.token
    consent.delete()
    with acting_as(lambda: Actor(ActorKind.TOKEN, token.name, token.pk)):
        tokens.set_enabled(token, False)


@receiver(token_reset)
def end_with_the_secret(token: Token, **_: Any) -> None:
    """Whoever resets a token means that its present holder is out."""
    Consent.objects.filter(token=token).delete()
