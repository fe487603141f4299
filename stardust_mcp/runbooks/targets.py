"""Where a runbook runs. This is worked out at each call, since tags, installs and projects change."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import QuerySet, Value

from stardust_mcp.access import authorization
from stardust_mcp.access.scope import Level, Scope
from stardust_mcp.fleet.fan_out import MAX_NODES
from stardust_mcp.fleet.models import Node
from stardust_mcp.protocol.failures import Failed, Forbidden, InvalidParams
from stardust_mcp.releases import app_commands
from stardust_mcp.releases.models import Install
from stardust_mcp.releases.previews import nodes_of
from stardust_mcp.runbooks.models import Runbook, has_tag


@dataclass(frozen=True)
class RunTarget:
    node: Node
    install: Install | None = None  # for a runbook of an app

    def __str__(self) -> str:
        return str(self.install or self.node)


def candidates(runbook: Runbook) -> QuerySet[Node]:
    """The nodes that `run_on` selects, enabled or not."""
    if runbook.app:
        return nodes_of(runbook.app) if runbook.app.project_id == runbook.project_id else Node.objects.none()
    selected = Node.objects.filter(has_tag(Value(runbook.tag))) if runbook.tag else runbook.nodes.all()
    return selected.filter(project=runbook.project_id)


def choose(runbook: Runbook, scope: Scope, named: Sequence[Node]) -> tuple[list[RunTarget], list[str]]:
    """The targets, and a warning for what is left out. The scope has the runbook's level on each, or on the app.

    `named` narrows them. No message names a node that the scope does not cover.
    """
    level, selected = Level(runbook.level), candidates(runbook).select_related("project").order_by("pk")
    nodes = list(selected.filter(pk__in=[node.pk for node in named]) if named else selected[: MAX_NODES + 1])
    if strangers := [node.name for node in named if node not in nodes]:
        raise InvalidParams(f"{runbook.action_name} does not run on {', '.join(strangers[:10])}.", field="node_ids")
    if len(nodes) > MAX_NODES:
        raise InvalidParams(f"It runs on more than {MAX_NODES} nodes, which is the limit. Choose some with node_ids.")
    if runbook.app and nodes:
        authorization.require_grants(scope, level, [runbook.app])
        installs = app_commands.receivers(runbook.app, None)
        targets = [RunTarget(each.node, each) for each in installs if each.node in nodes]
    else:
        targets = [RunTarget(node) for node in nodes if node.enable]
        _require_level(runbook, scope, [each.node for each in targets])
    skipped = len(set(nodes) - {each.node for each in targets})
    why = "disabled, or without a release of the app" if runbook.app else "disabled"
    if not targets:
        cause = f"its nodes are {why}" if nodes else f"its run_on selects nothing in the project {runbook.project}"
        raise Failed(f"{runbook.action_name} has nowhere to run: {cause}. Nothing was run.")
    warnings = [f"Skipped {skipped} of its nodes: {why}."] if skipped else []
    if not named and (moved := runbook.nodes.exclude(project=runbook.project_id).count()):
        warnings.append(f"Skipped {moved} of its nodes: no longer in the project.")
    return targets, warnings


def _require_level(runbook: Runbook, scope: Scope, nodes: list[Node]) -> None:
    level = Level(runbook.level)
    held = list(Node.restrict(scope, level).filter(pk__in=[node.pk for node in nodes]).order_by("pk"))
    if len(held) < len(nodes):
        names = ", ".join(node.name for node in held[:20])
        advice = f"only on some. Choose among these with node_ids: {names}" if held else "on none of them"
        raise Forbidden(
            f"This needs level {level.label} on every node that it runs on. This {scope.actor.kind} has that {advice}.",
            required_level=level.label,
        )
