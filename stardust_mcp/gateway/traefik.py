"""Routes and clusters as the dynamic configuration of Traefik 3.

Traefik rejects a whole document, and keeps the routes that it had, for one unknown key or one empty section.
"""

import logging
import re
from typing import Any

from django.core.exceptions import ValidationError
from django.utils.text import slugify

from stardust_mcp.gateway import validators
from stardust_mcp.gateway.backends import Backends, backends_of
from stardust_mcp.gateway.models import MAX_PATH, Cluster, Route

log = logging.getLogger(__name__)

PORT_HEADER = "Stardust-Confirm-Port"  # of a poll
MARKER_HOST = "applied.stardust.invalid"
REVISION_HEADER = "Stardust-Revision"  # of the marker's answer
_MARKER = "stardust-applied"  # no name of a route, which ends in its id
_ABOVE_ALL_ROUTES = 2**30


def configuration() -> dict[str, Any]:
    routes = list(filter(_is_safe, Route.objects.filter(enable=True).select_related("cluster__service").order_by("pk")))
    clusters = list(dict.fromkeys(route.cluster for route in routes))
    backends = backends_of(clusters)
    sections = {
        "routers": {_name(route): _router(route) for route in routes},
        "services": {_name(cluster): _service(cluster, backends[cluster.pk]) for cluster in clusters},
        "middlewares": {
            _name(route): {"stripPrefix": {"prefixes": [route.prefix]}} for route in routes if _strips(route)
        },
    }
    return {"http": {key: section for key, section in sections.items() if section}} if routes else {}


def with_marker(document: dict[str, Any], revision: int) -> dict[str, Any]:
    """Adds a router that Traefik answers itself, with the revision that it has applied."""
    rule = f"Host(`{MARKER_HOST}`)"
    marker = {
        "routers": {"rule": rule, "priority": _ABOVE_ALL_ROUTES, "service": "noop@internal", "middlewares": [_MARKER]},
        "middlewares": {"headers": {"customResponseHeaders": {REVISION_HEADER: str(revision)}}},
    }
    http = document.get("http", {})
    return {"http": http | {key: http.get(key, {}) | {_MARKER: entry} for key, entry in marker.items()}}


def static_configuration(base_url: str, secret: str) -> str:
    """What Traefik's own file needs, to fetch `configuration`."""
    return (
        "providers:\n"
        "  http:\n"
        f"    endpoint: {base_url}/api/v1/gateway/traefik\n"
        "    pollInterval: 2s\n"
        "    headers:\n"
        f"      Authorization: Bearer {secret}"
    )


def rule_of(route: Route) -> str:
    domain, parts = route.domain.lower(), []
    if domain.startswith("*."):
        parts.append(f"HostRegexp(`^[^.]+{re.escape(domain[1:])}$`)")
    elif domain:
        parts.append(f"Host(`{domain}`)")
    # PathPrefix alone would let /checkout match /checkouts.
    parts.append(f"(Path(`{route.prefix}`) || PathPrefix(`{route.prefix}/`))" if route.prefix else "PathPrefix(`/`)")
    if route.methods:
        parts.append(f"({' || '.join(f'Method(`{method.upper()}`)' for method in route.methods)})")
    return " && ".join(parts)


def _is_safe(route: Route) -> bool:
    """Checked here too, since a row can be written without validation."""
    try:
        if route.domain:
            validators.validate_domain(route.domain)
        validators.validate_path(route.path)
        validators.validate_methods(route.methods)
    except ValidationError as error:
        log.error("The route %r is left out: %s", route.name, error.messages[0])
        return False
    return True


def _name(row: Route | Cluster) -> str:
    """It shows in Traefik's logs and metrics. The id keeps apart names with the same slug."""
    return f"{slugify(row.name) or row.resource_type}-{row.pk}"


def _strips(route: Route) -> bool:
    return route.strip_prefix and bool(route.prefix)


def _router(route: Route) -> dict[str, Any]:
    router = {"rule": rule_of(route), "priority": _priority(route), "service": _name(route.cluster)}
    return router | ({"middlewares": [_name(route)]} if _strips(route) else {})


def _priority(route: Route) -> int:
    """Left to itself Traefik prefers the longest rule, which would put a wildcard before an exact domain."""
    domain = 0 if not route.domain else 1 if route.domain.startswith("*.") else 2
    return ((route.priority * 3 + domain) * (MAX_PATH + 1) + len(route.prefix)) * 2 + bool(route.methods) + 1


def _service(cluster: Cluster, backends: Backends) -> dict[str, Any]:
    """Without servers it answers 503, where dropping the route would hand its requests to a less specific one."""
    balancer: dict[str, Any] = {}
    if cluster.load_balance != Cluster.Balance.WRR:  # before 3.4, Traefik does not know the key
        balancer["strategy"] = cluster.load_balance
    if backends.active:
        balancer["servers"] = [{"url": url, "weight": weight} for url, weight in backends.active.items()]
    else:
        balancer["passHostHeader"] = True  # the default, so that the section is not empty
    if cluster.session_sticky:
        balancer["sticky"] = {"cookie": {"name": f"stardust_{cluster.pk}", "httpOnly": True}}
    if cluster.health_path:
        seconds = cluster.health_interval
        balancer["healthCheck"] = {
            "path": cluster.health_path,
            "interval": f"{seconds}s",
            "timeout": f"{min(900 * seconds, 5000)}ms",
        }
    return {"loadBalancer": balancer}
