"""The job that undoes what an action recorded with `call.record_change`, by calling that action's own hooks."""

import threading
from collections import defaultdict
from typing import Any

from stardust_mcp.changes.models import Change, NodeChange
from stardust_mcp.changes.reading import names_of
from stardust_mcp.core.previews import Preview, PreviewPart
from stardust_mcp.core.secret_values import current_masker
from stardust_mcp.dispatch import registry
from stardust_mcp.fleet.models import Node
from stardust_mcp.jobs import handlers, reverts
from stardust_mcp.jobs.context import StepContext
from stardust_mcp.jobs.locks import app_key, node_key
from stardust_mcp.jobs.models import Job, Step
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.sdk.action import Action
from stardust_mcp.sdk.call import ACTION_REVERTER, Revert


class ActionReverter(reverts.Reverter):
    def preview(self, cancelled: threading.Event) -> reverts.RevertPreview:
        change, masker = self.change, current_masker()
        action, app, nodes = _action_of(change), change.app, list(change.nodes.order_by("pk"))
        places: list[Node | None] = [*nodes] or [None]
        intentions: dict[str, list[Node]] = defaultdict(list)
        for node in places:
            intention = action.check_revert(Revert(change.undo, node, app, cancelled)) or f"Undo: {change.summary}"
            intentions[masker.text(intention)] += [node] if node else []
        parts = [PreviewPart(names_of(where) or str(app), text) for text, where in intentions.items()]
        if change.diff and change.diff_level <= change.revert_level:
            parts.append(PreviewPart("The change that is undone", change.diff, "diff"))
        job = Job(kind=Job.Kind.REVERT, app=app, title=f"Revert of change {change.pk}")
        job.spec = {"handler": ACTION_REVERTER}
        lock = f"action:{action.name}"
        job.locks = [f"{app_key(app.pk)}/{lock}"] if app else [node_key(node.pk, lock) for node in nodes]
        steps = [
            Step(kind=Step.Kind.REVERT, node=node, title="" if node else job.title, batch=batch, needs_grant=not app)
            for batch, node in enumerate(places)
        ]
        return reverts.RevertPreview(
            job,
            steps,
            reverts=change,
            shown=Preview(f"Undo: {change.summary}", parts),
            bound_to={"does": list(intentions), "node_ids": [node.pk for node in nodes]},
            record={"summary": f"Revert of change {change.pk}: {change.summary}"},
            node_changes=[NodeChange(node=node) for node in nodes],
        )


class ActionRevertHandler(handlers.JobHandler):
    def run_step(self, context: StepContext) -> str:
        change = Change.objects.filter(reverted_by=self.job.change_id or 0).first()
        if change is None:
            raise Failed("The record of the change was deleted meanwhile.")
        if context.step.node is None and not context.step.title:
            raise Failed("Its node was removed.")
        action, revert = _action_of(change), Revert(change.undo, context.step.node, change.app, context.cancelled)
        action.check_revert(revert)
        return action.revert_change(revert) or "Reverted."


def _action_of(change: Change) -> Action:
    action: Any = registry.actions.get(change.auth_action)
    if not isinstance(action, Action) or type(action).revert_change is Action.revert_change:
        raise Failed(f"{change} cannot be undone: this server has no action {change.auth_action} with a revert_change.")
    return action


def register() -> None:
    reverts.register(ActionReverter, ACTION_REVERTER)
    handlers.register(ActionRevertHandler, ACTION_REVERTER)
