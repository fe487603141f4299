"""Heartbeats and service registrations from app instances. Both expire unless renewed."""

from datetime import datetime, timedelta
from typing import Any, TypeVar

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from stardust_mcp.catalog import services
from stardust_mcp.catalog.models import App, Instance, ServiceProvider
from stardust_mcp.protocol.failures import Failed

P = TypeVar("P", Instance, ServiceProvider)


def expiry(extra_seconds: float = 0) -> datetime:
    return timezone.now() + timedelta(seconds=settings.STARDUST_INSTANCE_TTL + extra_seconds)


@transaction.atomic
def heartbeat(app: App, client: str, *, seen_at: str = "", polls_for: int | None = None, **facts: Any) -> Instance:
    """Keeps the instance online, and with it all that it provides. A fact that is left out keeps its value."""
    now, until = timezone.now(), expiry(polls_for or 0)
    facts |= {"expire_time": until} | ({} if polls_for is None else {"polls_until": until})
    instance = _renew(Instance.objects.all(), app, {"client": client}, facts)
    if not instance.ip:
        instance.ip = seen_at
        instance.save(update_fields=["ip"])
    _note_version(app, instance.version)
    _own(ServiceProvider.objects.all(), app).filter(client=client).update(update_time=now, expire_time=until)
    return instance


def provided_by(instance: Instance) -> list[str]:
    providers = _own(ServiceProvider.objects.all(), instance.app).filter(client=instance.client)
    return sorted(providers.values_list("service__name", flat=True))


@transaction.atomic
def leave(app: App, client: str) -> None:
    _own(Instance.objects.all(), app).filter(client=client).delete()
    _withdraw(_own(ServiceProvider.objects.all(), app).filter(client=client))


@transaction.atomic
def register(app: App, service_name: str, client: str, **facts: Any) -> ServiceProvider:
    service = services.claim(app.project, service_name)
    return _renew(ServiceProvider.objects.all(), app, {"service": service, "client": client}, facts)


@transaction.atomic
def unregister(app: App, service_name: str, client: str) -> None:
    _withdraw(_own(ServiceProvider.objects.all(), app).filter(services.named(service_name), client=client))


def _note_version(app: App, version: str) -> None:
    """While old and new instances run side by side, the app's version is that of the one that came last."""
    newest = app.instances.exclude(version="").order_by("-pk").values_list("version", flat=True)
    if version and version != app.version and newest.first() == version:
        App.objects.filter(pk=app.pk).update(version=version)


def _own(rows: QuerySet[P], app: App) -> QuerySet[P]:
    """An app's secret has no say over what the platform installed."""
    return rows.filter(app=app, install=None)


def _renew(rows: QuerySet[P], app: App, identity: dict[str, Any], facts: dict[str, Any]) -> P:
    defaults = {"update_time": timezone.now(), "expire_time": expiry(), **facts}
    row, created = rows.update_or_create(app=app, install=None, **identity, defaults=defaults)
    limit = settings.STARDUST_MAX_INSTANCES
    if created and _own(rows, app).count() > limit:
        raise Failed(f"The app has {limit} {row._meta.verbose_name_plural} already (STARDUST_MAX_INSTANCES).")
    return row


def _withdraw(providers: QuerySet[ServiceProvider]) -> None:
    """One on which an operator set something is kept, so that this still holds when it registers again."""
    providers.exclude(ServiceProvider.SET_BY_OPERATOR).delete()
    providers.update(healthy=False, expire_time=timezone.now())
