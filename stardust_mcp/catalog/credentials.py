"""The secrets with which apps call the API."""

from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from stardust_mcp.audit.recorder import record_change
from stardust_mcp.catalog.models import App, AppSecret
from stardust_mcp.core.actor import Actor
from stardust_mcp.core.crypto import digest, new_secret
from stardust_mcp.core.prepared import prepared

PREFIX = "sdapp_"


@transaction.atomic
def issue(actor: Actor, app: App, *, ingest_only: bool = False) -> str:
    """Returns the secret, which nothing stores. The app's earlier ones stay valid."""
    secret = new_secret(PREFIX)
    row = app.secrets.create(
        digest=digest(secret), prefix=secret[: len(PREFIX) + 4], ingest_only=ingest_only, issued_by=actor.name
    )
    _record(actor, "app_secret_issue", row)
    return secret


@transaction.atomic
def revoke(actor: Actor, secret: AppSecret) -> None:
    _record(actor, "app_secret_revoke", secret)
    secret.delete()


def find(secret: str) -> AppSecret | None:
    found = next(iter(_by_digest(digest=digest(secret))), None)
    now = timezone.now()
    if found and (found.last_time is None or found.last_time < now - timedelta(minutes=1)):
        AppSecret.objects.filter(pk=found.pk).update(last_time=now)
    return found


@prepared
def _by_digest(*, digest: str) -> QuerySet[AppSecret]:
    return AppSecret.objects.select_related("app").filter(digest=digest)


def _record(actor: Actor, action: str, secret: AppSecret) -> None:
    details = {"app": secret.app.name, "prefix": secret.prefix, "ingest_only": secret.ingest_only}
    record_change(actor, action, details, [secret.app])
