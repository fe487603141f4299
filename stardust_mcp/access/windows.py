"""Access windows: one approval that stands for all of a caller's calls on some nodes or apps, for a while.

A window only spares the approval. It is looked for after the grants were checked, and so cannot widen them.
"""

from collections.abc import Sequence
from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from stardust_mcp.access.context import AffectedResources, AuthContext
from stardust_mcp.access.models import Approval, Requested
from stardust_mcp.access.resource import Resource
from stardust_mcp.access.scope import GrantType, Level

MAX_MINUTES = 240
DECISION_TIME = timedelta(hours=1)


def open_now() -> QuerySet[Approval]:
    approved = Approval.objects.filter(status=Approval.Status.APPROVED, expire_time__gt=timezone.now())
    return approved.filter(window_minutes__isnull=False)


def covering(auth: AuthContext, affected: AffectedResources) -> Approval | None:
    own = open_now().filter(Approval.asked_by(auth.actor)).order_by("-expire_time")
    return next((window for window in own if covers(window, auth.level, affected)), None)


def covers(window: Approval, level: Level, affected: AffectedResources) -> bool:
    """An app's window covers its nodes only for what reaches them through the app or one of its deploy sets."""
    if level > window.auth_level or any(row.always_needs_approval for row in affected.resources):
        return False
    named, places = window.request["arguments"], _places(affected.resources)
    # A job or a command that a call names counts as what it acts on. Anything else, such as a project, is too wide.
    too_wide = [row for row in affected.granted if row not in places and not isinstance(row, Requested)]
    projects = {pk for row in places for pk in row.project_ids}
    if too_wide or not places or not projects <= window.project_ids:
        return False
    of_apps = [row for row in places if not _is_node(row)]
    if any(row.owning_app_id not in named.get("app_ids", ()) for row in of_apps):
        return False
    names_deploy_set = any(row.resource_type != GrantType.APP for row in of_apps)
    return all(
        node.pk in named.get("node_ids", ())
        or (of_apps and node.label in window.targets and (names_deploy_set or node not in affected.granted))
        for node in filter(_is_node, places)
    )


def _places(rows: Sequence[Resource]) -> list[Resource]:
    """The nodes, the apps and the parts of apps among the rows."""
    acted_on = (each for row in rows for each in getattr(row, "acts_on", [row]))
    return [row for row in acted_on if not isinstance(row, Requested) and (_is_node(row) or row.owning_app_id)]


def _is_node(row: Resource) -> bool:
    return row.resource_type == GrantType.NODE
