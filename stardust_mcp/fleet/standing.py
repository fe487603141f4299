"""How each node stands, worked out in the database, so that a large fleet can be counted and sorted by it."""

from typing import Any

from django.db import models
from django.db.models import Case, Q, QuerySet, When

from stardust_mcp.fleet.models import Health, Node


class Standing(models.IntegerChoices):
    """The most urgent comes first."""

    OFFLINE = 1, "offline"
    DEGRADED = 2, "degraded"
    UNKNOWN = 3, "unknown"
    ONLINE = 4, "online"
    DISABLED = 5, "disabled"


def with_standing(nodes: QuerySet[Node]) -> QuerySet[Any]:
    answers = Q(health__status=Health.Status.ONLINE, health__last_active__gte=Health.fresh_since())
    standing = Case(
        When(enable=False, then=Standing.DISABLED.value),
        When(health__status=Health.Status.OFFLINE, then=Standing.OFFLINE.value),
        When(~answers, then=Standing.UNKNOWN.value),
        When(health__trouble="", then=Standing.ONLINE.value),
        default=Standing.DEGRADED.value,
    )
    return nodes.annotate(standing=standing)


def failures_first(nodes: QuerySet[Node]) -> QuerySet[Node]:
    return with_standing(nodes).order_by("standing", "name")


def standing_of(node: Node) -> Standing:
    return Standing(vars(node)["standing"])
