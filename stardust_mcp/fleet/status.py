"""Each node's status, worked out in the database, so that a large fleet can be counted and sorted by it."""

from typing import Any

from django.db import models
from django.db.models import Case, QuerySet, When

from stardust_mcp.fleet.models import Health, Node


class NodeStatus(models.IntegerChoices):
    """The most urgent comes first."""

    OFFLINE = 1, "offline"
    DEGRADED = 2, "degraded"
    UNKNOWN = 3, "unknown"
    ONLINE = 4, "online"
    DISABLED = 5, "disabled"


def with_status(nodes: QuerySet[Node]) -> QuerySet[Any]:
    answers = Health.node_is_online()
    status = Case(
        When(enable=False, then=NodeStatus.DISABLED.value),
        When(health__status=Health.Status.OFFLINE, then=NodeStatus.OFFLINE.value),
        When(~answers, then=NodeStatus.UNKNOWN.value),
        When(health__trouble="", then=NodeStatus.ONLINE.value),
        default=NodeStatus.DEGRADED.value,
    )
    return nodes.annotate(status=status)


def failures_first(nodes: QuerySet[Node]) -> QuerySet[Node]:
    return with_status(nodes).order_by("status", "name")


def status_of(node: Node) -> NodeStatus:
    return NodeStatus(vars(node)["status"])
