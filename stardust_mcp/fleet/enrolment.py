"""Pinning the host keys of nodes, and testing the way to them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from stardust_mcp.audit.recorder import record_change
from stardust_mcp.core.actor import Actor
from stardust_mcp.fleet.models import Health, Node
from stardust_mcp.fleet.parallel import NEW_CONNECTIONS_AT_ONCE, in_parallel
from stardust_mcp.fleet.targets import new_connector, targets_of
from stardust_mcp.protocol.failures import Failed, Failure
from stardust_mcp.remote.connector import Connector
from stardust_mcp.remote.enrolment import HostKey, Verdict, check_connection, fetch_host_keys
from stardust_mcp.remote.target import Kind, Target


@dataclass(frozen=True)
class Scan:
    """The key that a node presents."""

    node: Node
    key: HostKey | None
    error: str = ""

    @property
    def state(self) -> str:
        if self.key is None:
            return "failed"
        pinned = pinned_keys(self.node)
        return "pinned" if self.key in pinned else "changed" if pinned else "new"


def pinned_keys(node: Node) -> list[HostKey]:
    return [HostKey(" ".join(line.split()[:2])) for line in node.host_key]


def bastions_first(nodes: list[Node]) -> Iterator[list[Node]]:
    """In rounds, each read afresh: a node can be scanned only once its jumps are pinned."""
    depths = {int(target.id): _depth(target) for target in targets_of(nodes)}
    for _, ids in groupby(sorted(depths, key=depths.__getitem__), depths.__getitem__):
        yield list(Node.objects.filter(pk__in=list(ids)).order_by("name"))


def scan(nodes: list[Node]) -> Iterator[Scan]:
    by_id = {str(node.pk): node for node in nodes}
    for target, found in in_parallel(partial(_fetch, new_connector()), targets_of(nodes), NEW_CONNECTIONS_AT_ONCE):
        yield Scan(by_id[target.id], found) if isinstance(found, HostKey) else Scan(by_id[target.id], None, found)


@transaction.atomic
def pin(actor: Actor, node: Node, key: HostKey) -> None:
    """From now on, the only key that the node may present."""
    replaced = [old.fingerprint for old in pinned_keys(node)]
    node.host_key = [key.line]
    node.save(update_fields=["host_key"])
    details = {"name": node.name, "fingerprint": key.fingerprint, "replaced": replaced}
    record_change(actor, "node_trust", details, [node])


def check(nodes: list[Node]) -> Iterator[tuple[Node, Verdict]]:
    by_id = {str(node.pk): node for node in nodes}
    work = partial(check_connection, new_connector(), timeout=_time_limit())
    for target, verdict in in_parallel(work, targets_of(nodes), NEW_CONNECTIONS_AT_ONCE):
        if verdict.ok:  # the probe of a node that was failing has backed off
            Health.objects.filter(node=by_id[target.id]).update(next_probe_at=timezone.now())
        yield by_id[target.id], verdict


def _fetch(connector: Connector, target: Target) -> HostKey | str:
    try:
        if target.kind != Kind.SSH:
            raise Failed(f"{target.name} is not reached by ssh, and has no host key.")
        return fetch_host_keys(connector, target, timeout=_time_limit())[0]
    except Failure as failure:
        return failure.message


def _time_limit() -> float:
    return float(3 * settings.STARDUST_CONNECT_TIMEOUT)


def _depth(target: Target) -> int:
    return 1 + _depth(target.jump) if target.jump else 0
