"""The servers behind each cluster, as of now."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Count

from stardust_mcp.catalog.models import ServiceProvider
from stardust_mcp.catalog.services import healthy_providers
from stardust_mcp.gateway.models import Cluster
from stardust_mcp.gateway.validators import server_url


@dataclass(frozen=True)
class Backends:
    known: int
    active: dict[str, int]  # the weight of each URL that is to get traffic


def backends_of(clusters: Sequence[Cluster]) -> dict[int, Backends]:
    """By cluster id, in two queries. Load the clusters with their services."""
    service_ids = {cluster.service_id for cluster in clusters}
    providers = ServiceProvider.objects.filter(service__in=service_ids)
    known = dict(providers.values_list("service").annotate(Count("pk")))
    active: dict[int, dict[str, int]] = defaultdict(dict)
    healthy = healthy_providers().filter(service__in=service_ids, weight__gt=0).order_by("pk")
    for service_id, address, weight in healthy.values_list("service", "address", "weight"):
        if url := server_url(address):
            active[service_id][url] = weight

    def backends(cluster: Cluster) -> Backends:
        if cluster.service is None:
            count, urls = len(cluster.addresses), dict.fromkeys(filter(None, map(server_url, cluster.addresses)), 1)
        elif cluster.may_follow(cluster.service):
            count, urls = known.get(cluster.service.pk, 0), active[cluster.service.pk]
        else:  # the service was made private later
            count, urls = 0, {}
        return Backends(count, urls if cluster.enable else {})

    return {cluster.pk: backends(cluster) for cluster in clusters}
