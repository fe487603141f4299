"""A plan's step as it was submitted: the call, and what it was previewed against."""

import json
from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import Any, Self

from stardust_mcp.access.scope import GrantType, Level
from stardust_mcp.audit.models import Kind
from stardust_mcp.audit.recorder import AuditRecorder
from stardust_mcp.core.actor import Actor
from stardust_mcp.core.previews import CallPreview
from stardust_mcp.dispatch.call import EarlierStep, Params
from stardust_mcp.dispatch.caller import AuthorizedCall
from stardust_mcp.jobs.locks import app_key, node_key
from stardust_mcp.jobs.models import Step


@dataclass(frozen=True)
class PlannedStep:
    number: int  # from 1
    action: str
    params: Params  # with ids for names
    expect: dict[str, Any] | None
    level: Level
    needs_approval: bool
    repeats_after_revert: bool
    locks: list[str]
    basis: dict[str, Any]
    preview: CallPreview

    def __str__(self) -> str:
        return f"Step {self.number} ({self.action})"

    @classmethod
    def of(cls, step: Step) -> Self:
        spec = step.spec
        return cls(**spec | {"level": Level(spec["level"]), "preview": CallPreview.from_dict(spec["preview"])})

    def as_step(self) -> Step:
        step = Step(kind=Step.Kind.CALL, batch=self.number, title=str(self))
        step.spec = asdict(self)
        return step

    def as_earlier(self, result: dict[str, Any] | None = None) -> EarlierStep:
        return EarlierStep(self.number, self.action, self.params, result)

    def differences(self, authorized: AuthorizedCall, ignoring: Collection[str] = ()) -> str:
        """The names of what is no longer as it was previewed."""
        now = basis_of(authorized)
        names = (name for name in {**self.basis, **now} if self.basis.get(name) != now.get(name))
        return ", ".join(name for name in names if name not in ignoring)


def basis_of(authorized: AuthorizedCall) -> dict[str, Any]:
    """All that an approval of the call would be bound to, as it comes back from storage."""
    affected = authorized.call.affected
    targets = sorted(row.label for row in affected.resources)
    basis = {**affected.resolved, "targets": targets, "project_ids": sorted(affected.project_ids)}
    return dict(json.loads(json.dumps(basis, default=str)))


def locks_of(authorized: AuthorizedCall) -> list[str]:
    """Whole nodes and apps, so that whatever job the step submits is inside the plan's own locks."""
    if authorized.call.auth.level == Level.READ:
        return []
    rows = authorized.call.affected.resources
    nodes = {node_key(row.pk) for row in rows if row.resource_type == GrantType.NODE}
    return sorted(nodes | {app_key(app_id) for row in rows if (app_id := row.owning_app_id)})


def recorder_for(actor: Actor, plan_id: int | None = None) -> AuditRecorder:
    recorder = AuditRecorder(actor, Kind.CALL if actor.token_id else Kind.CHANGE, tool="plan")
    recorder.note_labels([f"plan:{plan_id}"] if plan_id else [])
    return recorder
