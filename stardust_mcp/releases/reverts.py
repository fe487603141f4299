"""Undoing a release, a start or a stop: each node returns to what the job found on it."""

import threading
from typing import Any

from stardust_mcp.access.context import AffectedResources
from stardust_mcp.configs import published
from stardust_mcp.jobs.reverts import Reverter
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.releases import changes
from stardust_mcp.releases.execution import release_command
from stardust_mcp.releases.execution.handler import require_unchanged
from stardust_mcp.releases.execution.previous_state import PreviousState
from stardust_mcp.releases.models import Job, Step
from stardust_mcp.releases.previews import ReleasePreview
from stardust_mcp.releases.verification import rejections

Kind = Step.Kind
_OPPOSITE = {Job.Kind.START.value: Job.Kind.STOP, Job.Kind.STOP.value: Job.Kind.START}


class ReleaseReverter(Reverter):
    def affected(self) -> AffectedResources:
        """It takes the grants that the job took."""
        job = self._job()
        steps = changes.done_steps(job)
        subject = job.app if job.kind in Job.APP_KINDS else job.deploy
        granted = [subject, *(step.node for step in steps if step.needs_grant)]
        return AffectedResources(list(filter(None, granted)), [step.node for step in steps if step.node])

    def preview(self, cancelled: threading.Event) -> ReleasePreview:
        original = self._job()
        done = changes.done_steps(original)
        if not done:
            raise Failed(f"There is nothing to undo: {self.change} changed no target that still exists.")
        job = Job(kind=_OPPOSITE.get(original.kind, Job.Kind.ROLLBACK), app=original.app, deploy=original.deploy)
        assert job.app is not None
        job.config_version = None if job.kind == Job.Kind.STOP else published.latest_number(job.app)
        job.warnings = "".join(
            f"It had been stopped on {step.node} before that release, but will run.\n"
            for step in done
            if step.before and PreviousState.of(step).should_run is False
        )
        if job.deploy and job.kind == Job.Kind.ROLLBACK:
            job.warnings += release_command.rollback_warning(job.deploy)
        steps = [_undoing(step, batch) for batch, step in enumerate(done)]
        job.warnings += rejections.warnings(steps)
        return ReleasePreview(job, steps, reverts=self.change)

    def _job(self) -> Job:
        for job in Job.objects.filter(change=self.change).select_related("app", "deploy"):
            return job
        raise Failed(f"{self.change} cannot be undone: its deploy set or pipeline was deleted.")


def _undoing(done: Step, batch: int) -> Step:
    assert done.install is not None
    step = Step(kind=Kind.REVERT, install=done.install, node=done.node, batch=batch, needs_grant=done.needs_grant)
    if done.kind == Kind.DEPLOY:
        left: dict[str, Any] = {"version_id": done.version_id}
        previous = changes.version_before(done)
        if previous is None or not previous.enable:
            raise Failed(f"The version that {done.node} had before was {'disabled' if previous else 'removed'}.")
        if previous != done.version:
            step.kind, step.version = Kind.DEPLOY, previous
    else:
        assert done.result is not None
        is_running = done.kind == Kind.START
        left = {"version_id": done.result["version_id"], "running": is_running}
        if done.result["was_running"] != is_running:
            step.kind = Kind.STOP if is_running else Kind.START
    require_unchanged(done.install, **left)
    step.spec = {"left": left}
    return step
