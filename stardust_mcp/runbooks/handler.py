"""What the steps of a runbook's job do. No script is ever started twice on a node, the undo included."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

from stardust_mcp.access.context import AffectedResources
from stardust_mcp.access.scope import Level
from stardust_mcp.core.waiting import release_connection
from stardust_mcp.jobs.context import StepContext
from stardust_mcp.jobs.handlers import JobHandler
from stardust_mcp.jobs.models import Job, Step
from stardust_mcp.protocol.failures import Failed, Failure, Forbidden
from stardust_mcp.releases.models import Launch
from stardust_mcp.runbooks import previews, reports
from stardust_mcp.runbooks.invocation import Invocation

_CUT = "[earlier lines were cut]\n"
_NOUNS = {"script": "script", "verify": "check (verify)", "undo": "undo"}


class RunbookHandler(JobHandler):
    @cached_property
    def invocation(self) -> Invocation:
        return Invocation(**self.job.spec["invocation"])

    @property
    def notifies_of_failure(self) -> bool:
        """A failed look leaves nothing to mend, and a reader must not be able to page the team."""
        return self.job.auth_level > Level.READ

    def affected_by(self, step: Step) -> AffectedResources:
        runbook = self.invocation.runbook_now()
        if runbook.level > self.job.auth_level:
            raise Forbidden(f"The runbook {runbook} needs level {runbook.get_level_display()} by now.")
        return previews.affected_by(runbook, self.job.app, [step.node] if step.node else [])

    def run_step(self, context: StepContext) -> str:
        scripts = self.invocation.scripts

        def note_reached() -> None:
            context.save(result={"exit_code": None}, before={"reached": True} if "undo" in scripts else None)

        try:
            self._run(context, "script", note_reached)
            if "verify" in scripts:
                self._run(context, "verify")
        except Failure:
            self._warn_without_undo(context)
            raise
        return "It ran, and passed its check." if "verify" in scripts else "It ran."

    def undo_step(self, context: StepContext, original: Step) -> str:
        begun = self.job.steps.filter(kind=Step.Kind.ROLLBACK, result__isnull=False).defer("log")
        if any(step.target_key == original.target_key for step in begun):
            raise Failed(f"The worker stopped during the undo on {original.node}, which is not run a second time.")
        self._run(context, "undo", lambda: context.save(result={"exit_code": None}))
        return "The undo ran."

    def recover_step(self, context: StepContext) -> None:
        if context.step.result:
            context.warn(f"On {context.step.node} it may have run in part or in full. It is not run again.")
            self._warn_without_undo(context)

    def rollback_fields(self, original: Step) -> dict[str, Any]:
        return {"install_id": original.install_id}

    def job_finished(self, status: Job.Status) -> None:
        """Only a revert could still need the secret values."""
        if self.invocation.secret and "undo" not in self.invocation.scripts:
            forgotten = replace(self.invocation, values=self.invocation.shown_values)
            self.job.spec = self.job.spec | {"invocation": asdict(forgotten)}
            self.job.save(update_fields=["spec_json"])

    def describe(self) -> dict[str, Any]:
        return {"runbook": self.invocation.name, "nodes": reports.describe(reports.reports_of(self.job))}

    def _run(self, context: StepContext, which: str, on_start: Callable[[], None] | None = None) -> None:
        step, target = context.step, context.target
        launch, heading = self._launch_for(step), "> verify\n" if which == "verify" else ""
        release_connection()
        done = self.invocation.run(
            which, context.connector, target, launch, on_start=on_start, on_progress=context.log_progress
        )
        if printed := done.stdout.text + done.stderr.text:
            context.log(heading + _CUT * done.stdout.truncated + printed)
        if step.result:  # else it was cancelled before it began
            context.save(result={"exit_code": done.exit_code})
        if not done.ok:
            what = "undo" if self.job.kind == Job.Kind.REVERT else which
            last_line = printed.strip().rpartition("\n")[2][-300:].rstrip(".")
            said = f": {last_line}" if last_line and done.exit_code is not None else ""
            raise Failed(f"On {target.name}, the {_NOUNS[what]} {reports.ending_of(done)}{said}.")

    def _launch_for(self, step: Step) -> Launch | None:
        """Raises unless the target still belongs to the project whose admin wrote the script."""
        owner = self.job.app or step.node
        if owner is None or not type(owner).objects.filter(pk=owner.pk, project=self.invocation.project_id).exists():
            raise Failed(f"The {'app' if self.job.app else 'node'} is no longer in the runbook's project.")
        if self.job.app and not step.install:
            raise Failed("Its target was removed.")
        return step.install.launch if step.install else None

    def _warn_without_undo(self, context: StepContext) -> None:
        is_change = self.job.kind == Job.Kind.RUNBOOK and self.job.auth_level > Level.READ
        if is_change and "undo" not in self.invocation.scripts and self.job.steps.filter(result__isnull=False).exists():
            context.warn("The runbook has no undo, so whatever it did stays done.")
