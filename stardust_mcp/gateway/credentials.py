"""The proxy's secret."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from stardust_mcp.audit.recorder import record_change
from stardust_mcp.core.actor import Actor
from stardust_mcp.core.crypto import digest, new_secret
from stardust_mcp.gateway.models import ProxySecret

PREFIX = "sdgw_"


@transaction.atomic
def issue(actor: Actor) -> str:
    """Returns the secret, which nothing stores. The earlier one stops working."""
    secret = new_secret(PREFIX)
    _, first = ProxySecret.objects.update_or_create(pk=1, defaults={"digest": digest(secret), "last_time": None})
    record_change(actor, "gateway_secret_issue", {"replaced": not first})
    return secret


def accept(secret: str) -> bool:
    """Also notes, to the minute, that the proxy is polling."""
    matching, now = ProxySecret.objects.filter(digest=digest(secret)), timezone.now()
    found = matching.first()
    if found and (found.last_time is None or found.last_time < now - timedelta(minutes=1)):
        matching.update(last_time=now)
    return found is not None
