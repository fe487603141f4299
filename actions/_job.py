"""The base of the actions that submit a job."""

from abc import abstractmethod
from typing import Any

from stardust_mcp.releases import jobs, reports
from stardust_mcp.releases.models import Job
from stardust_mcp.releases.plans import Plan
from stardust_mcp.sdk import Action, Call, DataResult, Failed, Level, Reach, Result


class JobAction(Action):
    level = Level.OPERATE

    @abstractmethod
    def plan(self, call: Call) -> Plan: ...

    def describe(self, job: Job) -> dict[str, Any]:
        return reports.describe_job(job)

    def reach(self, call: Call) -> Reach:
        return self.plan(call).reach

    def run(self, call: Call) -> Result:
        plan = self.plan(call)
        if plan.reach.resolved != call.reach.resolved:
            raise Failed("The targets, the version or the config changed just now. Nothing was done; repeat the call.")
        job, is_new = jobs.submit(call.mandate, plan)
        job = jobs.wait_for(job, call.params["timeout"], call.cancelled)
        went_wrong = job.status not in (*Job.OPEN, Job.Status.SUCCEEDED)
        return DataResult(self.describe(job) | {"repeated": not is_new}, is_error=went_wrong)
