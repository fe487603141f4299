"""The servers behind each cluster, as of now."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from stardust_mcp.catalog.models import ServiceProvider
from stardust_mcp.catalog.services import HEALTHY, with_state
from stardust_mcp.gateway.models import Cluster
from stardust_mcp.gateway.validators import server_url

Server = tuple[str, int, str]  # its address, weight and state


@dataclass(frozen=True)
class Backends:
    known: int
    active: dict[str, int] = field(default_factory=dict)  # the weight of each URL that is to get traffic
    left_out: list[tuple[str, str]] = field(default_factory=list)  # an address, and why
    problem: str = ""  # what keeps every server out


def backends_of(clusters: Sequence[Cluster]) -> dict[int, Backends]:
    """By cluster id, in one query. Load the clusters with their services."""
    providers = ServiceProvider.objects.filter(service__in={cluster.service_id for cluster in clusters})
    servers: dict[int, list[Server]] = defaultdict(list)
    for each in with_state(providers).only("service", "address", "weight", "weight_override").order_by("pk"):
        servers[each.service_id].append((each.address, each.effective_weight, each.state))
    return {cluster.pk: _backends(cluster, servers) for cluster in clusters}


def _backends(cluster: Cluster, by_service: dict[int, list[Server]]) -> Backends:
    if cluster.service is None:
        servers = [(address, 1, HEALTHY) for address in cluster.addresses]
    elif cluster.may_follow(cluster.service):
        servers = by_service[cluster.service.pk]
    else:
        return Backends(0, problem="Its service is private, and the cluster is not in that service's project.")
    if not cluster.enable:
        return Backends(len(servers), problem="The cluster is disabled.")
    backends = Backends(len(servers))
    for address, weight, state in servers:
        if state == HEALTHY and (url := server_url(address)):
            backends.active[url] = weight
        else:
            backends.left_out.append((address, "unusable_address" if state == HEALTHY else state))
    return backends
