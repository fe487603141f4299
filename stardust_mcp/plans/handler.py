"""A plan as the job engine runs it. Each step is a call, which the dispatcher authorizes and audits."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from stardust_mcp.access import principal
from stardust_mcp.access.scope import Level
from stardust_mcp.core.addresses import public_url
from stardust_mcp.dispatch import holding
from stardust_mcp.dispatch.caller import AuthorizedCall, Caller
from stardust_mcp.dispatch.dispatcher import check
from stardust_mcp.jobs.context import LeaseLost, StepContext
from stardust_mcp.jobs.handlers import JobHandler
from stardust_mcp.jobs.models import Job, Step
from stardust_mcp.plans import expectations, following, outcome, undoing
from stardust_mcp.plans.calling import call_to_end
from stardust_mcp.plans.models import PlanStatus, status_of
from stardust_mcp.plans.steps import PlannedStep, recorder_for
from stardust_mcp.protocol.failures import Failed, Failure, Forbidden, TimedOut


class PlanHandler(JobHandler):
    waits_for_jobs = True
    _ended_as: PlanStatus | None = None

    @cached_property
    def planned(self) -> list[PlannedStep]:
        return [PlannedStep.of(step) for step in self.job.steps.filter(kind=Step.Kind.CALL).only("job", "spec_json")]

    def check_start(self) -> None:
        actor, earlier = self.job.auth.actor, [step.as_earlier() for step in self.planned]
        for step in self.planned:
            try:
                caller = Caller(principal.load(actor), public_url(), approved_level=step.level)
                caller = replace(caller, earlier_steps=earlier[: step.number - 1])
                recorder = recorder_for(actor, self.job.pk)
                check(caller, step.action, step.params, recorder, partial(self._require_as_previewed, step))
            except Failure as failure:
                if self.shutdown.is_set():
                    raise LeaseLost from None
                self._ended_as = PlanStatus.CANCELLED if isinstance(failure, Forbidden) else PlanStatus.STALE
                raise Failed(f"{step}: {failure.message} Nothing ran.") from None

    def affected_by(self, step: Step) -> None:
        return None

    def run_step(self, context: StepContext) -> str:
        step = PlannedStep.of(context.step)
        before = self.planned[: step.number - 1]
        results: dict[int, Any] = dict(self.job.steps.filter(kind=Step.Kind.CALL).values_list("batch", "result"))

        def begin(authorized: AuthorizedCall) -> None:
            expected = authorized.action.changed_by_earlier_steps(authorized.call)
            if changed := step.differences(authorized, expected):
                raise Failed(f"It did not run, since this changed after the preview: {changed}.")
            if authorized.call.auth.level > Level.READ:  # which may be above the level that was previewed
                context.save(before={"began": True})

        earlier = [each.as_earlier(results[each.number]["data"]) for each in before]
        actor = self.job.auth.actor
        try:
            result = call_to_end(context, actor, step, begin=begin, earlier=earlier, shutdown=self.shutdown)
        except TimedOut:
            if context.step.before:
                context.save(before={"began": True, "timed_out": True})
            raise
        if not step.expect:
            if result.get("ok") is False:  # a check that found a fault is no failed call, but it is a failed step
                raise Failed(str(result.get("message") or "Its result has ok: false."))
            return ""
        if mismatch := expectations.mismatch(step.expect, result):
            raise Failed(f"Its result does not satisfy expect: {mismatch}.")
        if missing := expectations.unchecked(step.expect, result):
            context.warn(f"{step} has no {', '.join(missing)} in its result, so expect did not check that.")
        return ""

    def undo_order(self, changed: list[Step]) -> list[Step]:
        return undoing.order(changed)

    def rollback_fields(self, original: Step) -> dict[str, Any]:
        return {"title": f"Undo of {original.title.lower()}"}

    def undo_step(self, context: StepContext, original: Step) -> str:
        return undoing.undo(context, original, self.shutdown)

    def recover_step(self, context: StepContext) -> None:
        if context.step.kind == Step.Kind.ROLLBACK:
            following.wait_for_jobs(context.step, self.shutdown)
        else:
            following.stop(context.step, self.shutdown)

    def conclude(self, status: Job.Status, message: str) -> tuple[Job.Status, str]:
        if self._ended_as or status == Job.Status.SUCCEEDED:
            return status, message
        return outcome.conclude(self.job)

    def job_finished(self, status: Job.Status) -> None:
        if self._ended_as:
            self.job.spec |= {"ended_as": self._ended_as}
            self.job.save(update_fields=["spec_json"])

    def describe(self) -> dict[str, Any]:
        return {"plan_id": self.job.pk, "title": self.job.title, "plan_status": status_of(self.job)}

    def _require_as_previewed(self, step: PlannedStep, authorized: AuthorizedCall) -> None:
        if authorized.needs_approval and not self.job.auth_approval:
            raise Forbidden("It now needs a person's approval, which the plan does not have.")
        authorized.call.cancelled = self.shutdown
        holding.resolve_further(authorized)
        changed = "the level" if authorized.call.auth.level != step.level else step.differences(authorized)
        if changed:
            raise Failed(f"This changed after the preview: {changed}. Submit the plan again, for a new one.")
