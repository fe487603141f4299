"""The nodes in a token's scope, as the targets of the seven remote tools."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet
from django.urls import reverse

from stardust_mcp.access.authorization import look_up
from stardust_mcp.access.scope import Level, Scope
from stardust_mcp.fleet import probes
from stardust_mcp.fleet.models import Health, Node
from stardust_mcp.fleet.status import failures_first
from stardust_mcp.protocol.failures import Failure, Forbidden, InvalidParams, NotFound
from stardust_mcp.remote.state import Status, TargetState
from stardust_mcp.remote.target import Kind, NoSuchTarget, Target
from stardust_mcp.remote.tools import ToolSpec, select_target

MAX_LISTED = 100  # targets in one status; each takes about 2 KB of a model's context


def nothing_matches(scope: Scope, message: str) -> Failure:
    """What is outside the scope and what does not exist answer alike, unless the token may see every node."""
    return (NotFound if scope.covers_all(Node.grant_paths) else Forbidden)(message)


def select_node(scope: Scope, spec: ToolSpec, arguments: Mapping[str, Any]) -> Node | None:
    """The node that the `target` parameter names. An exact id or name is found without reading the other nodes."""
    wanted = arguments["target"].strip()
    is_id = wanted.isascii() and wanted.isdecimal() and len(wanted) < 19
    references = [wanted] if not is_id else [wanted, int(wanted)] if wanted[0] == "0" else [int(wanted), wanted]
    for reference in references:
        if node := look_up(scope, Node, reference, Level.READ, _with_project):
            return node
    try:
        target = select_target(spec, arguments, ScopedFleet(scope).targets())
    except NoSuchTarget as failure:
        raise nothing_matches(scope, failure.message) from None
    return look_up(scope, Node, int(target.id), Level.READ, _with_project) if target else None


def _with_project(nodes: QuerySet[Node], _scope: Scope) -> QuerySet[Node]:
    return nodes.select_related("project")


@dataclass(frozen=True)
class ScopedFleet:
    scope: Scope
    base_url: str = ""
    cancelled: threading.Event | None = None

    config_errors = ()
    state_file = None

    @property
    def panel_url(self) -> str:
        return self.base_url + reverse("admin:fleet_node_fleet")

    def targets(self) -> list[Target]:
        """Failures first. These are for listing: `targets_of` makes the ones that can be dialled."""
        columns = ("pk", "name", "kind", "host", "port", "user", "tags", "enable")
        nodes = failures_first(Node.restrict(self.scope)).values_list(*columns)
        return [
            Target(id=str(pk), name=name, kind=Kind(kind), host=host, port=port, user=user, tags=tags, enabled=enable)
            for pk, name, kind, host, port, user, tags, enable in nodes
        ]

    def states(self, targets: Sequence[Target], *, refresh: bool) -> list[TargetState]:
        """Beyond the first MAX_LISTED, a state holds only what the totals need."""
        listed = [int(target.id) for target in targets[:MAX_LISTED]]
        if refresh:
            if len(targets) > MAX_LISTED:
                message = f"refresh probes at most {MAX_LISTED} targets, and there are {len(targets)}. Name a target."
                raise InvalidParams(message, field="refresh")
            probes.probe_nodes(list(Node.objects.filter(pk__in=listed, enable=True)), self.cancelled)
        detailed = Health.objects.defer("history").in_bulk(listed)
        brief = self._brief() if len(targets) > MAX_LISTED else {}
        return [
            _state(target, health) if (health := detailed.get(int(target.id))) else _brief_state(target, brief)
            for target in targets
        ]

    def _brief(self) -> dict[str, tuple[str, int]]:
        rows = Health.objects.filter(node__in=Node.restrict(self.scope))
        return {
            str(health.pk): (health.state, health.containers_running)
            for health in rows.only("status", "last_active", "containers_running")
        }


def _state(target: Target, health: Health) -> TargetState:
    return TargetState(
        target=target,
        status=Status(health.state) if target.enabled else Status.UNKNOWN,
        error=health.error if target.enabled else "It is disabled.",
        latency_ms=health.latency_ms,
        last_probe_at=round(health.probed_at.timestamp() * 1000) if health.probed_at else None,
        consecutive_failures=health.failures,
        facts=health.facts,
        metrics=health.metrics,
    )


def _brief_state(target: Target, brief: Mapping[str, tuple[str, int]]) -> TargetState:
    status, running = brief.get(target.id, (Status.UNKNOWN, 0))
    return TargetState(
        target=target,
        status=Status(status) if target.enabled else Status.UNKNOWN,
        metrics={"docker": {"running": running}},
    )
