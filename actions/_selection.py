"""A selection of nodes, by ids, tag, project or app, and working on all of them at once.

input_schema = schema.params(**SELECTION.properties, ...)
needs = SELECTION.needs

def affects(self, call):
    return SELECTION.affects(call)

def run(self, call):
    outcomes = on_each_node(selected_nodes(call), work, timeout=call.params["timeout"])
    return {..., "nodes": [outcome.describe() for outcome in outcomes]}
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from actions.app._nodes import nodes_running
from stardust_mcp.fleet.public import (
    MAX_NODES,
    OutsideReadablePaths,
    Target,
    TimedOut,
    Unreachable,
    load_projects,
    nothing_matches,
    tagged,
    targets_of,
)
from stardust_mcp.sdk import (
    AffectedResources,
    App,
    Call,
    Escalate,
    Failed,
    Failure,
    InvalidParams,
    Level,
    Need,
    Node,
    Project,
    equal_to,
    in_parallel,
    schema,
)

T = TypeVar("T")

_PROPERTIES: dict[str, schema.Schema] = {
    "node_id": schema.ref("node"),
    "node_ids": {"type": "array", "items": schema.ref("node"), "minItems": 1, "maxItems": MAX_NODES},
    "tag": schema.text("A whole tag, in any letter case", minLength=1),
    "project_id": schema.ref("project"),
    "app_id": schema.ref("app, for the nodes that run it"),
}
_NEEDS = [Need(Node, "node_id"), Need(Node, "node_ids"), Need(Project, "project_id"), Need(App, "app_id")]


class Selection:
    """The parameters that choose an action's nodes. A call gives exactly one of them."""

    def __init__(self, *parameters: str) -> None:
        self.properties = {name: _PROPERTIES[name] for name in parameters}
        self.needs = [need for need in _NEEDS if need.field in parameters]

    def affects(self, call: Call, *, app_grant_suffices: bool = False) -> AffectedResources:
        """Each node needs a grant of its own, also when an app selects it: an app's grant does not open its hosts.

        `app_grant_suffices` is for a call that reaches only what is the app's own, such as its log.
        """
        given = [name for name in self.properties if name in call.params]
        if len(given) != 1:
            *others, last = self.properties
            instead = f", not with {' and '.join(given)}" if given else ""
            message = f"Choose the nodes with exactly one of {', '.join(others)} and {last}{instead}."
            raise InvalidParams(message, field=given[-1] if given else "node_ids")
        if given != ["app_id"]:
            return matching_nodes(call)
        nodes = _within_limit(nodes_running(call.one(App)))
        resolved = {"node_ids": [node.pk for node in nodes]}
        if app_grant_suffices:
            return AffectedResources(touched=nodes, resolved=resolved)
        return AffectedResources(granted=nodes, resolved=resolved)


SELECTION = Selection("node_ids", "tag", "project_id", "app_id")
NODE_OR_SELECTION = Selection("node_id", *SELECTION.properties)


def matching_nodes(call: Call) -> AffectedResources:
    """The named nodes, or the enabled ones with `tag` and in `project_id`. Given together, they narrow each other."""
    params, named = call.params, call.many(Node)
    load_projects(named)
    if "tag" not in params and "project_id" not in params:
        if not named:
            raise InvalidParams("Choose the nodes with node_ids, tag or project_id.", field="node_ids")
        return AffectedResources(resolved={"node_ids": sorted(node.pk for node in named)})
    chosen = call.visible(Node).filter(
        tagged(params.get("tag")),
        equal_to(project_id=params.get("project_id"), pk__in=params.get("node_ids")),
        enable=True,
    )
    nodes = _within_limit(list(chosen.select_related("project").order_by("pk")[: MAX_NODES + 1]))
    if not nodes:
        raise nothing_matches(call.scope, "No enabled node that this token can see matches. Nothing was run.")
    return AffectedResources(granted=nodes, resolved={"node_ids": [node.pk for node in nodes]})


def selected_nodes(call: Call, affected: AffectedResources | None = None) -> list[Node]:
    """The nodes by id: in `run` as they were authorized, and before that those of `affected`."""
    affected = affected or call.affected
    known = {row.pk: row for row in [*call.many(Node), *affected.resources] if isinstance(row, Node)}
    return [known[pk] for pk in affected.resolved["node_ids"]]


def _within_limit(nodes: list[Node]) -> list[Node]:
    if len(nodes) > MAX_NODES:
        raise InvalidParams(f"More than {MAX_NODES} nodes match, which is the limit. Nothing was run.")
    return nodes


@dataclass(frozen=True)
class NodeOutcome(Generic[T]):
    """What the work returned for one node, or else why it failed."""

    node: Node
    value: T | None = None
    failure: Failure | None = None

    @property
    def status(self) -> str:
        match self.failure:
            case None:
                return "ok"
            case Unreachable():
                return "unreachable"
            case TimedOut():
                return "timed_out"
            case _:
                return "error"

    def describe(self) -> dict[str, Any]:
        error = self.failure.message if self.failure else None
        return {"node_id": self.node.pk, "node_name": self.node.name, "status": self.status, "error": error}


def on_each_node(nodes: Sequence[Node], work: Callable[[Target, float], T], *, timeout: float) -> list[NodeOutcome[T]]:
    """Calls `work(target, seconds_left)` for all nodes in parallel. A failure on one is that node's outcome.

    `work` runs in a thread and must not use the database, so take `call.connector` beforehand.
    """
    deadline = time.monotonic() + timeout
    targets = dict(zip(nodes, targets_of(list(nodes)), strict=True))

    def attempt(node: Node) -> NodeOutcome[T]:
        if (left := deadline - time.monotonic()) <= 0:
            return NodeOutcome(node, failure=TimedOut("The time was up before its turn came."))
        try:
            return NodeOutcome(node, work(targets[node], left))
        except Failure as failure:
            return NodeOutcome(node, failure=failure)
        except OSError as error:
            return NodeOutcome(node, failure=Failed(f"Could not reach {node.name}: {error}"))

    outcomes = dict(in_parallel(attempt, nodes))
    return [outcomes[node] for node in nodes]


def escalate_if_outside(call: Call, outcomes: Sequence[NodeOutcome[T]]) -> None:
    """For a path outside some nodes' readable_paths. A caller without shell on all keeps what the others gave."""
    outside = [each.failure for each in outcomes if isinstance(each.failure, OutsideReadablePaths)]
    if not outside:
        return
    with_shell = Node.restrict(call.scope, Level.SHELL).filter(pk__in=[each.node.pk for each in outcomes])
    if all(each.failure for each in outcomes) or with_shell.count() == len(outcomes):
        raise Escalate(Level.SHELL, outside[0].message)
