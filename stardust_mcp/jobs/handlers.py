"""How a domain plugs its kinds of job into the engine."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

from stardust_mcp.access.context import AffectedResources

if TYPE_CHECKING:
    from stardust_mcp.access.resource import Resource
    from stardust_mcp.jobs.context import StepContext
    from stardust_mcp.jobs.models import Job, Step


class JobHandler(ABC):
    """One instance serves all the steps of a job. The steps of a batch call it from several threads at once."""

    interruption_is_failure = False  # if so, a job that a stopped worker left and that was undone is `rolled_back`
    waits_for_jobs: ClassVar[bool] = False  # a worker that shuts down starts none, and so leaves it to the next

    def __init__(self, job: Job) -> None:
        self.job = job
        self.shutdown = threading.Event()  # the runner puts the worker's own here

    @property
    def subject(self) -> Resource | None:
        """What the request named, unless it named nodes."""
        return self.job.app

    @property
    def stops_on_failure(self) -> bool:
        """Whether a failed step keeps the later batches from running."""
        return True

    @property
    def notifies_of_failure(self) -> bool:
        """Whether the project's receivers hear that the job did not succeed."""
        return True

    def check_start(self) -> None:  # noqa: B027
        """Raises a Failure to end the job before its first step."""

    def affected_by(self, step: Step) -> AffectedResources | None:
        """What is authorized again before the step. None if the step goes through the dispatcher."""
        named, nodes = [self.subject] if self.subject else [], [step.node] if step.node else []
        return AffectedResources([*named, *nodes]) if step.needs_grant else AffectedResources(named, nodes)

    @abstractmethod
    def run_step(self, context: StepContext) -> str:
        """Returns the step's message, or raises a Failure or NothingToDo.

        A step that can be undone saves `before` ahead of its first change.
        """

    def undo_step(self, context: StepContext, original: Step) -> str:
        """Returns to `original.before`, however far that step got. It may be repeated after a crash."""
        raise NotImplementedError

    def undo_order(self, changed: list[Step]) -> list[Step]:
        return changed[::-1]

    def recover_step(self, context: StepContext) -> None:  # noqa: B027
        """Records the state in which a crashed worker left this step's target."""

    def rollback_fields(self, original: Step) -> dict[str, Any]:
        """The domain's own fields of the step that will undo this one."""
        return {}

    def was_in_service(self, original: Step) -> bool:
        """Whether undoing this step brings back something that worked: the job is then `rolled_back`, not `failed`."""
        return True

    def step_finished(self, step: Step) -> None:  # noqa: B027
        """Called in the transaction that stores the step's outcome."""

    def conclude(self, status: Job.Status, message: str) -> tuple[Job.Status, str]:
        """The job's end, given what the engine makes of its steps."""
        return status, message

    def job_finished(self, status: Job.Status) -> None:  # noqa: B027
        """Called in the transaction that stores the end of a job that had begun."""

    def describe(self) -> dict[str, Any]:
        """The domain's own keys in the job's description."""
        return {}


_handlers: dict[str, type[JobHandler]] = {}


def register(handler: type[JobHandler], *kinds: str) -> None:
    """Call it from an AppConfig's `ready`."""
    _handlers.update(dict.fromkeys(kinds, handler))


def handler_for(job: Job) -> JobHandler:
    """The `handler` key of a job's spec picks one among several for its kind."""
    return _handlers[job.spec.get("handler", job.kind)](job)
