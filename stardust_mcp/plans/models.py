from typing import Any, ClassVar

from django.db import models

from stardust_mcp.jobs.models import Job


class PlanStatus(models.TextChoices):
    HELD = "held"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    REVERTED = "reverted"
    REVERT_FAILED = "revert_failed"
    FAILED = "failed"
    DENIED = "denied"
    EXPIRED = "expired"
    STALE = "stale"
    CANCELLED = "cancelled"


_BY_JOB_STATUS: dict[str, PlanStatus] = {
    Job.Status.SUBMITTED: PlanStatus.RUNNING,
    Job.Status.RUNNING: PlanStatus.RUNNING,
    Job.Status.SUCCEEDED: PlanStatus.SUCCEEDED,
    Job.Status.ROLLED_BACK: PlanStatus.REVERTED,
    Job.Status.ROLLBACK_FAILED: PlanStatus.REVERT_FAILED,
    Job.Status.FAILED: PlanStatus.FAILED,
    Job.Status.INTERRUPTED: PlanStatus.FAILED,
    Job.Status.CANCELLED: PlanStatus.CANCELLED,
}


def status_of(job: Job) -> PlanStatus:
    if job.status == Job.Status.SUBMITTED and job.queue_position is None:
        return PlanStatus.HELD
    return PlanStatus(job.spec.get("ended_as") or _BY_JOB_STATUS[job.status])


class _Plans(models.Manager["Plan"]):
    def get_queryset(self) -> models.QuerySet["Plan"]:
        return super().get_queryset().filter(kind=Job.Kind.PLAN)


class Plan(Job):
    """A plan's id is its job's. Its spec holds `on_failure`, and `ended_as` for an end that jobs do not have."""

    followed_with = "plan_get"
    resource_type = "plan"
    grant_paths = {}

    objects: ClassVar[_Plans] = _Plans()

    class Meta:
        proxy = True
        default_permissions = ()

    @property
    def is_open(self) -> bool:
        return self.status in self.OPEN

    @property
    def receipt(self) -> dict[str, Any]:
        return {"plan_id": self.pk, "status": status_of(self)}
