"""How much of a change a reader sees: the nodes in their scope, and the diff if they hold its level."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from django.db.models import F, Prefetch, QuerySet

from stardust_mcp.access.scope import Level, Scope
from stardust_mcp.changes.models import Change, NodeChange
from stardust_mcp.changes.statuses import follow_commands
from stardust_mcp.fleet.models import Node

_NAMED_NODES = 5

# By reverter, for diffs that are not stored but worked out when they are read, since what is secret can change.
diff_makers: dict[str, Callable[[Change], str]] = {}


@dataclass(frozen=True)
class VisibleChange:
    change: Change
    nodes: list[Node]
    stored_diffs: dict[str, list[Node]]
    diff_is_withheld: bool
    job_id: int | None

    @property
    def headline(self) -> str:
        change = self.change
        where = f" on {names_of(self.nodes)}" if self.nodes else ""
        ending = "" if change.status == Change.Status.SUCCEEDED else f" ({change.get_status_display()})"
        return change.summary + where + ending

    @cached_property
    def diffs_by_nodes(self) -> dict[str, list[Node]]:
        """Each text with the nodes that share it, or with none if it holds for all."""
        make_diff = diff_makers.get(self.change.reverter)
        return {made: []} if make_diff and (made := make_diff(self.change)) else self.stored_diffs

    @property
    def diff(self) -> str:
        diffs = self.diffs_by_nodes
        if len(diffs) == 1 and len(*diffs.values()) in (0, len(self.nodes)):
            return next(iter(diffs))
        return "\n".join(f"# On {names_of(nodes)}\n{text}" if nodes else text for text, nodes in diffs.items())


def names_of(nodes: Sequence[Node]) -> str:
    more = f" and {len(nodes) - _NAMED_NODES} more" if len(nodes) > _NAMED_NODES else ""
    return ", ".join(node.name for node in nodes[:_NAMED_NODES]) + more


def as_seen_by(scope: Scope, changes: QuerySet[Change]) -> list[VisibleChange]:
    """The scope must cover the changes. The number of queries does not depend on how many they are."""
    shares = Prefetch("node_changes", NodeChange.objects.select_related("node").defer("undo_json"))
    loaded = changes.select_related("app").prefetch_related(shares, "reverted_by").defer("undo_json")
    rows = list(loaded.annotate(its_job=F("job")))
    ids = [change.pk for change in rows]
    follow_commands(rows)

    @cache
    def covered_nodes(level: int) -> set[int]:
        involved = NodeChange.objects.filter(change__in=ids).values("node")
        return set(Node.restrict(scope, level).filter(pk__in=involved).values_list("pk", flat=True))

    @cache
    def covered_changes(level: int) -> set[int]:
        return set(Change.restrict(scope, level).filter(pk__in=ids).values_list("pk", flat=True))

    def seen(change: Change) -> VisibleChange:
        everywhere, level = list(change.node_changes.all()), change.diff_level
        # An app's nodes are reached through the app. But the text of a command takes its level on the node itself.
        listed = [each for each in everywhere if change.app_id or each.node_id in covered_nodes(Level.READ)]
        if change.app_id and not (change.kind == Change.COMMAND and everywhere):
            may_see_common = level == Level.READ or change.pk in covered_changes(level)
            opened = everywhere if may_see_common else []
        else:
            opened = [each for each in everywhere if each.node_id in covered_nodes(level)]
            may_see_common = bool(opened)
        diffs: dict[str, list[Node]] = defaultdict(list, {change.diff: []} if change.diff and may_see_common else {})
        for share in opened:
            if share.diff:
                diffs[share.diff].append(share.node)
        withheld = bool(change.diff and not may_see_common) or any(each.diff for each in set(listed) - set(opened))
        return VisibleChange(change, [each.node for each in listed], dict(diffs), withheld, vars(change)["its_job"])

    return [seen(change) for change in rows]
