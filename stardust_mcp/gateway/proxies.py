"""Which proxies poll, and which revision of the configuration each has fetched and applied."""

import http.client
from contextlib import closing, suppress
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from stardust_mcp.core.waiting import release_connection
from stardust_mcp.gateway.models import Proxy, ProxySecret
from stardust_mcp.gateway.traefik import MARKER_HOST, REVISION_HEADER

# Traefik holds a change back for up to providersThrottleDuration, which is 2 s by default, and then builds its routers.
THROTTLE = timedelta(seconds=3)
_ASK_SECONDS = 2


def live() -> QuerySet[Proxy]:
    return Proxy.objects.filter(last_time__gte=timezone.now() - _timeout()).order_by("pk")


def revision() -> int:
    """Read it before the configuration is put together, which then holds every change up to this revision."""
    return ProxySecret.objects.values_list("revision", flat=True).first() or 0


@transaction.atomic
def next_revision() -> int:
    ProxySecret.objects.update(revision=F("revision") + 1)
    return revision()


def note_poll(address: str, confirm_port: int, served: int) -> None:
    """Most polls write nothing."""
    now = timezone.now()
    fetched = {"revision": served, "revision_time": now, "last_time": now}
    proxy, is_new = Proxy.objects.get_or_create(address=address, confirm_port=confirm_port, defaults=fetched)
    if is_new:
        Proxy.objects.exclude(pk__in=live()).delete()
    elif proxy.revision != served:
        Proxy.objects.filter(pk=proxy.pk).update(**fetched)
    elif proxy.last_time < now - _timeout() / 6:
        Proxy.objects.filter(pk=proxy.pk).update(last_time=now)


def has_applied(proxy: Proxy, wanted: int) -> bool:
    if proxy.revision < wanted:
        return False
    if not proxy.confirm_port:
        return timezone.now() >= proxy.revision_time + THROTTLE
    release_connection()
    connection = http.client.HTTPConnection(proxy.address, proxy.confirm_port, timeout=_ASK_SECONDS)
    with closing(connection), suppress(OSError, ValueError, http.client.HTTPException):
        connection.request("GET", "/", headers={"Host": MARKER_HOST})
        return int(connection.getresponse().getheader(REVISION_HEADER, "")) >= wanted
    return False


def _timeout() -> timedelta:
    return timedelta(seconds=settings.STARDUST_PROXY_TIMEOUT)
