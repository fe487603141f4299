from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from stardust_mcp.access.context import AffectedResources
from stardust_mcp.changes.recording import ChangeDraft
from stardust_mcp.core.previews import Preview
from stardust_mcp.jobs.models import Job, Step


@dataclass(frozen=True)
class JobPreview(ABC):
    """What a job would do. A preview changes nothing, so it can be authorized, approved or only shown."""

    job: Job  # not saved, like its steps
    steps: Sequence[Step]

    @property
    @abstractmethod
    def resolved(self) -> dict[str, Any]:
        """What an approval is bound to."""

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """The same for a repeat of the request, however far the first job has got."""

    @property
    def affected(self) -> AffectedResources:
        nodes = [(step.node, step.needs_grant) for step in self.steps if step.node]
        return AffectedResources(
            granted=list(filter(None, [self.job.subject, *(node for node, needs_grant in nodes if needs_grant)])),
            touched=[node for node, needs_grant in nodes if not needs_grant],
            resolved=self.resolved,
        )

    def show(self) -> Preview | None:
        """What an approver reads. It may ask nodes."""
        return None

    def draft_change(self) -> ChangeDraft | None:
        """The job's record among the changes. It is saved with the job, and takes on its status."""
        return None
