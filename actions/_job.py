"""The base of the actions that submit a job."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, cast

from actions._earlier_steps import config_steps
from stardust_mcp.jobs.public import Job, JobPreview, describe_job, job_ended, submit_job
from stardust_mcp.sdk import Action, AffectedResources, Call, DataResult, Failed, Level, Preview, Result, Wait, Work


class JobAction(Action):
    level = Level.OPERATE
    returns_wait = True

    @abstractmethod
    def preview(self, call: Call) -> JobPreview:
        """`affects` calls it before the call is authorized, so override that too if this asks nodes."""

    def describe(self, job: Job) -> dict[str, Any]:
        return describe_job(job)

    def affects(self, call: Call) -> AffectedResources:
        return self.preview(call).affected

    def preview_change(self, call: Call) -> Preview | None:
        preview = self.preview(call)
        if any(step.params.get("publish", True) for step in config_steps(call, preview.job.app_id)):
            preview.job.config_version = None  # it will start with another, which those steps show
        return preview.show()

    def changed_by_earlier_steps(self, call: Call) -> list[str]:
        app_id = next((row.owning_app_id for row in call.affected.resources if row.owning_app_id), None)
        published = [step.result.get("publish_version") for step in config_steps(call, app_id) if step.result]
        return ["config_version"] if call.affected.resolved.get("config_version") in published else []

    def result_at_end(self, returned: DataResult, accepted: Sequence[Work]) -> DataResult:
        job = cast(Job, accepted[0])
        return DataResult(self.describe(job), is_error=job.status != Job.Status.SUCCEEDED)

    def run(self, call: Call) -> Result | Wait:
        preview = self.preview(call)
        if preview.affected.resolved != call.affected.resolved:
            raise Failed("The targets, the version or the config changed just now. Nothing was done; repeat the call.")
        return self.submit(call, preview)

    def submit(self, call: Call, preview: JobPreview) -> Wait:
        job, is_new = submit_job(call.auth, preview)
        return self.follow(call, job, repeated=not is_new)

    def follow(self, call: Call, job: Job, *, repeated: bool) -> Wait:
        def result() -> DataResult:
            went_wrong = job.status not in (*Job.OPEN, Job.Status.SUCCEEDED)
            return DataResult(self.describe(job) | {"repeated": repeated}, is_error=went_wrong)

        call.accepted.append(job)
        return Wait(job_ended(job), result)
