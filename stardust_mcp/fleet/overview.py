"""What the fleet page shows: totals over all nodes, and a card for each node of one page."""

from dataclasses import dataclass
from itertools import groupby
from typing import Any

from django.db.models import Count, QuerySet, Sum

from stardust_mcp.fleet.models import Health, Node
from stardust_mcp.fleet.probes import HISTORY_LENGTH, NEARLY_FULL
from stardust_mcp.fleet.status import NodeStatus, status_of, with_status

_DISKS = 3
_PROCESSES = 3
_FILLING = 75  # percent
_ANSWERING = (NodeStatus.ONLINE, NodeStatus.DEGRADED)


@dataclass(frozen=True)
class Totals:
    by_status: dict[NodeStatus, int]
    containers: int

    @property
    def nodes(self) -> int:
        return sum(self.by_status.values())


def totals(nodes: QuerySet[Node]) -> Totals:
    counts, containers = dict.fromkeys(NodeStatus, 0), 0
    groups = with_status(nodes).order_by().values("status")
    for group in groups.annotate(count=Count("pk"), containers=Sum("health__containers_running")):
        counts[NodeStatus(group["status"])] = group["count"]
        containers += group["containers"] if group["status"] in _ANSWERING else 0
    return Totals(counts, containers)


@dataclass(frozen=True)
class Bar:
    label: str
    percent: float
    total_bytes: int | None = None

    @property
    def tone(self) -> str:
        return "danger" if self.percent >= NEARLY_FULL else "warning" if self.percent >= _FILLING else "info"


@dataclass(frozen=True)
class Card:
    node: Node  # from `with_status`

    @property
    def health(self) -> Health:
        return self.node.health

    @property
    def status(self) -> NodeStatus:
        return status_of(self.node)

    @property
    def answers(self) -> bool:
        return self.status in _ANSWERING

    @property
    def bars(self) -> list[Bar]:
        metrics = self.health.metrics
        disks = sorted(metrics.get("disks", ()), key=lambda disk: disk["usagePercent"] or 0, reverse=True)
        parts = [("CPU", metrics.get("cpu", {})), ("Memory", metrics.get("memory", {}))]
        return [
            Bar(label, part["usagePercent"], part.get("totalBytes"))
            for label, part in parts + [(disk["mount"], disk) for disk in disks[:_DISKS]]
            if part.get("usagePercent") is not None
        ]

    @property
    def processes(self) -> list[dict[str, Any]]:
        return list(self.health.metrics.get("processes", {}).get("topCpu", ()))[:_PROCESSES]

    @property
    def sparkline(self) -> dict[str, str]:
        """SVG paths on a canvas of 100 by 100, with the latest probe at the right edge."""
        history = self.health.history
        step = 100 / (HISTORY_LENGTH - 1)
        places = [100 - step * age for age in reversed(range(len(history)))]
        cpu, memory = ([(x, sample[column]) for x, sample in zip(places, history, strict=True)] for column in (1, 2))
        missed = "".join(f"M{x:.1f} 0V100" for x, percent in memory if percent is None)
        return {"cpu": _line(cpu), "memory": _line(memory), "missed": missed}


def _line(points: list[tuple[float, float | None]]) -> str:
    """A missed probe leaves a gap. `h0` makes a lone point visible."""
    runs = (run for missed, run in groupby(points, lambda point: point[1] is None) if not missed)
    return "".join("M" + " ".join(f"{x:.1f} {100 - (percent or 0):.0f}" for x, percent in run) + "h0" for run in runs)
