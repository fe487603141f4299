from datetime import timedelta

from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from oauth2_provider.models import AccessToken, Application, RefreshToken
from oauth2_provider.models import Grant as Code

from stardust_mcp.access.models import Token
from stardust_mcp.core.queries import delete_in_batches
from stardust_mcp.oauth.config import REFRESH_GRACE
from stardust_mcp.oauth.models import Consent, TokenPair
from stardust_mcp.worker.scheduler import periodic

NEVER_USED, NO_LONGER_USED = timedelta(days=7), timedelta(days=90)
_LAST_EXCHANGE = timedelta(minutes=1)  # one that began just before its code expired has ended by then


@periodic(every=600)
def prune_oauth() -> None:
    _remove_unused_codes()
    _remove_unused_clients()
    now = timezone.now()
    delete_in_batches(TokenPair.objects.filter(refresh_time__lt=now - REFRESH_GRACE, access_token__expires__lt=now))
    delete_in_batches(AccessToken.objects.filter(pair=None))
    delete_in_batches(RefreshToken.objects.filter(access_token=None))


@transaction.atomic
def _remove_unused_codes() -> None:
    """With their tokens, which nobody can ever use."""
    expired = Code.objects.filter(expires__lt=timezone.now() - _LAST_EXCHANGE)
    Token.objects.filter(consent__code__in=expired).delete()
    expired.delete()


def _remove_unused_clients() -> None:
    """Not at once, since a client remembers its id, and comes back with it for the next consent."""
    now = timezone.now()
    unexpired = Consent.objects.exclude(token__expire_time__lt=now)
    unused = Q(registration__time__lt=now - NEVER_USED) | Q(updated__lt=now - NO_LONGER_USED)
    clients = Application.objects.exclude(registration_source=Application.RegistrationSource.MANUAL)
    delete_in_batches(clients.filter(unused).exclude(pk__in=unexpired.values("application")))
