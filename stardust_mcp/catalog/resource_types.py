from collections.abc import Sequence
from typing import Any

from django.db.models import Q, QuerySet

from stardust_mcp.access.resource_types import ResourceType
from stardust_mcp.access.scope import Scope
from stardust_mcp.catalog.models import App, ServiceProvider
from stardust_mcp.catalog.services import with_state
from stardust_mcp.core.times import iso

PROVIDER_SEARCH_FIELDS = ("service__name", "client", "address", "tags")


def _describe_app(app: App) -> dict[str, Any]:
    return {
        "id": app.pk,
        "project_id": app.project_id,
        "name": app.name,
        "display_name": app.display_name,
        "category": app.category,
        "enable": app.enable,
        "version": app.version,
        "commands": list(app.commands),
        "remark": app.remark,
        "create_time": iso(app.create_time),
    }


def providers_enabled(wanted: bool) -> Q:
    """A provider counts as enabled only while its service is too."""
    enabled = Q(enable=True, service__enable=True)
    return enabled if wanted else ~enabled


def with_service(providers: QuerySet[ServiceProvider], _scope: Scope | None = None) -> QuerySet[ServiceProvider]:
    return with_state(providers.select_related("service"))


def describe_provider(provider: ServiceProvider) -> dict[str, Any]:
    return {
        "id": provider.pk,
        "app_id": provider.app_id,
        "service_id": provider.service_id,
        **_describe_offer(provider),
        "node_id": provider.node_id,
        "enable": provider.enable and provider.service.enable,
        "healthy": provider.healthy and not provider.expired,
        "state": provider.state,
        "last_check": iso(provider.update_time),
        "create_time": iso(provider.create_time),
    }


def describe_resolution(name: str, providers: Sequence[ServiceProvider]) -> dict[str, Any]:
    return {"service_name": name, "total": len(providers), "records": list(map(_describe_offer, providers))}


def _describe_offer(provider: ServiceProvider) -> dict[str, Any]:
    return {
        "service_name": provider.service.name,
        "client": provider.client,
        "version": provider.version,
        "address": provider.address,
        "scope": provider.scope,
        "tag": ",".join(provider.tags),
        "weight": provider.effective_weight,
        "update_time": iso(provider.update_time),
    }


RESOURCE_TYPES = [
    ResourceType(App, ("name", "display_name"), _describe_app),
    ResourceType(ServiceProvider, PROVIDER_SEARCH_FIELDS, describe_provider, with_service),
]
