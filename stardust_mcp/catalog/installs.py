"""What the platform installed, as instances and providers. The app needs no code for this."""

from dataclasses import dataclass

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from stardust_mcp.catalog import services
from stardust_mcp.catalog.heartbeats import expiry
from stardust_mcp.catalog.models import App, Instance, Service, ServiceProvider
from stardust_mcp.fleet.models import Node


@dataclass(frozen=True, kw_only=True)
class Install:
    id: int  # stays the same when the node or the deploy set is renamed
    app: App
    node: Node
    client: str
    version: str = ""
    process_id: int | None = None
    service: str = ""
    address: str = ""
    scope: str = ""


def report(install: Install, *, running: bool, healthy: bool) -> None:
    """Call this after each start, stop and probe. Raises Forbidden if the service is another project's."""
    facts = {
        "app": install.app,
        "node": install.node,
        "client": install.client,
        "version": install.version,
        "update_time": timezone.now(),
    }
    if running:
        _report_running(install, facts)
    else:
        Instance.objects.filter(install=install.id).delete()
    if install.service:
        service = services.claim(install.app.project, install.service)
        _report_provider(install, service, facts | {"healthy": running and healthy})
    else:
        ServiceProvider.objects.filter(install=install.id).delete()


@transaction.atomic
def withdraw(install_id: int) -> None:
    """For an install that is gone for good. A stopped one is reported, and keeps what operators set on it."""
    Instance.objects.filter(install=install_id).delete()
    ServiceProvider.objects.filter(install=install_id).delete()


@transaction.atomic
def _report_running(install: Install, facts: dict[str, object]) -> None:
    if install.version and not Instance.objects.filter(install=install.id, version=install.version).exists():
        App.objects.filter(pk=install.app.pk).update(version=install.version)
    own = {
        "ip": install.node.ip,
        "process_id": install.process_id,
        "expire_time": expiry(3 * settings.STARDUST_PROBE_INTERVAL),
    }
    Instance.objects.update_or_create(install=install.id, defaults=facts | own)


def _report_provider(install: Install, service: Service, facts: dict[str, object]) -> None:
    # It has no expiry: a worker that stops probing must not take every app out of the gateway.
    own = {"service": service, "address": install.address, "scope": install.scope, "tags": install.node.tags}
    ServiceProvider.objects.update_or_create(install=install.id, defaults=facts | own)
