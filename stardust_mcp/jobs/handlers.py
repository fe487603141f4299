"""How a domain plugs its kinds of job into the engine."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stardust_mcp.access.resource import Resource
    from stardust_mcp.jobs.context import StepContext
    from stardust_mcp.jobs.models import Job, Step


class JobHandler(ABC):
    """One instance serves all the steps of a job. The steps of a batch call it from several threads at once."""

    def __init__(self, job: Job) -> None:
        self.job = job

    @property
    @abstractmethod
    def subject(self) -> Resource:
        """What the request named. It is authorized again before each step."""

    @property
    @abstractmethod
    def stops_on_failure(self) -> bool:
        """Whether a failed step keeps the later batches from running."""

    @abstractmethod
    def run_step(self, context: StepContext) -> str:
        """Returns the step's message, or raises a Failure or NothingToDo.

        A step that can be undone saves `before` ahead of its first change.
        """

    @abstractmethod
    def undo_step(self, context: StepContext, original: Step) -> str:
        """Returns to `original.before`, however far that step got. It may be repeated after a crash."""

    @abstractmethod
    def recover_step(self, context: StepContext) -> None:
        """Records the state in which a crashed worker left this step's target."""

    @abstractmethod
    def rollback_fields(self, original: Step) -> dict[str, Any]:
        """The domain's own fields of the step that will undo this one."""

    @abstractmethod
    def was_in_service(self, original: Step) -> bool:
        """Whether undoing this step brings back something that worked: the job is then `rolled_back`, not `failed`."""

    @abstractmethod
    def step_finished(self, step: Step) -> None:
        """Called in the transaction that stores the step's outcome."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """The domain's own keys in the job's description."""


_handlers: dict[str, type[JobHandler]] = {}


def register(handler: type[JobHandler], *kinds: str) -> None:
    """Call it from an AppConfig's `ready`."""
    _handlers.update(dict.fromkeys(kinds, handler))


def handler_for(job: Job) -> JobHandler:
    return _handlers[job.kind](job)
