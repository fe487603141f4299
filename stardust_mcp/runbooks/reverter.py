"""Reverting a run: its undo script as it was then, with the same values, on the nodes where it still stands."""

import threading
from functools import cached_property

from stardust_mcp.access.context import AffectedResources
from stardust_mcp.changes.models import Change
from stardust_mcp.jobs.models import Job, Step
from stardust_mcp.jobs.previews import JobPreview
from stardust_mcp.jobs.reverts import Reverter
from stardust_mcp.protocol.failures import Failed, Forbidden
from stardust_mcp.runbooks import previews
from stardust_mcp.runbooks.invocation import Invocation
from stardust_mcp.runbooks.targets import RunTarget


class RunbookReverter(Reverter):
    @cached_property
    def job(self) -> Job:
        job = Job.objects.filter(change=self.change).first()
        if job is None:
            raise Failed(f"The job of {self.change} is gone, and with it the undo script.")
        return job

    @cached_property
    def invocation(self) -> Invocation:
        return Invocation(**self.job.spec["invocation"])

    def affected(self) -> AffectedResources:
        return previews.affected_by(self.invocation.runbook_now(), self.change.app, list(self.change.nodes.all()))

    def preview(self, cancelled: threading.Event) -> JobPreview:
        runbook, standing = self.invocation.runbook_now(), _standing(self.job)
        if runbook.level > self.change.auth_level:
            raise Forbidden(f"The runbook {runbook} needs level {runbook.get_level_display()} by now.")
        if not standing:
            raise Failed(f"{self.change} stands on no node that still exists. There is nothing to revert.")
        self._refuse_if_run_since(standing)
        chosen = [RunTarget(step.node, step.install) for step in reversed(standing) if step.node]
        return previews.revert(self.change, self.invocation, chosen)

    def _refuse_if_run_since(self, standing: list[Step]) -> None:
        """The platform cannot know what a script did, only whether the same runbook has run there again."""
        node_ids = {step.node_id for step in standing}
        later = previews.jobs_of(self.invocation.runbook_id).filter(kind=Job.Kind.RUNBOOK, pk__gt=self.job.pk)
        for job in later.filter(change__isnull=False, steps__node__in=node_ids).distinct().order_by("-pk"):
            if job.is_open or any(step.node_id in node_ids for step in _standing(job)):
                raise Failed(
                    f"The runbook has run there again since, and that change, {job.change_id}, is not undone.",
                    change_id=job.change_id,
                )


def _standing(job: Job) -> list[Step]:
    """The steps that reached their node, and that neither the job's own undo nor a revert has undone."""
    reverts = Job.objects.filter(change__in=Change.objects.filter(reverts=job.change_id))
    undoing = Step.objects.filter(job=job, kind=Step.Kind.ROLLBACK) | Step.objects.filter(job__in=reverts)
    undone = set(undoing.filter(status=Step.Status.SUCCESS).values_list("node", "install"))
    reached = job.steps.filter(kind=Step.Kind.RUN, result__isnull=False, node__isnull=False).defer("log")
    return [step for step in reached.select_related("node", "install") if (step.node_id, step.install_id) not in undone]
