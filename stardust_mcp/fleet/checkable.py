"""What a `read` grant may connect to from a node."""

from django.db.models import Q, QuerySet

from stardust_mcp.fleet.models import Node
from stardust_mcp.remote.checks.destination import Destination
from stardust_mcp.remote.hosts import HostRule, is_loopback
from stardust_mcp.remote.target import Kind


def why_not_checkable(node: Node, to: Destination, visible: QuerySet[Node]) -> str | None:
    """Another node counts by the host that an operator gave it, not by the address that it reports of itself."""
    if is_loopback(to.host) or any(HostRule.parse(rule).matches(to.host, to.port) for rule in node.checkable_hosts):
        return None
    host, others = str(to.host), visible.filter(enable=True, kind=Kind.SSH)
    if others.filter(host__iexact=host).exists():
        return None
    meant = others.filter(Q(name__iexact=host) | Q(health__ip=host)).first()
    return (
        f"{to.address} is not the loopback of {node.name}, the host of a node that you can see, or in its "
        f"checkable_hosts ({', '.join(node.checkable_hosts)[:500] or 'it has none'}). "
        + (f"To check the node {meant.name}, use its host, {meant.host}. " if meant else "")
        + "Other hosts need the shell level."
    )
