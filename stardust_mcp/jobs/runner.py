"""Runs the steps of a job batch by batch, and undoes them if one does not succeed.

Undoing needs only what the steps stored, so it is the same after a failure, a cancellation and a worker crash.
An outage of the database is none of these: the job pauses at its next read or write, and goes on afterwards.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import groupby

from django.db import Error as DatabaseError
from django.db import connections
from django.utils import timezone

from stardust_mcp.access.authorization import recheck
from stardust_mcp.changes.models import Change
from stardust_mcp.changes.recording import approver_of
from stardust_mcp.core.notifications import notify
from stardust_mcp.core.outages import best_effort, retrying, retrying_reads
from stardust_mcp.core.prepared import exists
from stardust_mcp.core.waiting import release_connection
from stardust_mcp.jobs.context import LeaseLost, NothingToDo, StepContext, under_lease
from stardust_mcp.jobs.handlers import handler_for
from stardust_mcp.jobs.models import Job, Step
from stardust_mcp.protocol.crashes import as_failure
from stardust_mcp.protocol.failures import Failed, Failure

MAX_BATCH = 50  # steps that run at once

Kind = Step.Kind
Status = Step.Status
JobStatus = Job.Status
_WORKER_STOPPED = "The worker stopped in the middle of it."
_WORKER_LOST = "The worker stopped, or was cut off from the database, in the middle of it."


def run(job: Job, shutdown: threading.Event) -> None:
    with suppress(LeaseLost), retrying_reads():
        JobRunner(job, shutdown).run_steps()


def recover(job: Job, shutdown: threading.Event) -> None:
    """For a job that says `running` and that no worker holds."""
    with suppress(LeaseLost), retrying_reads():
        JobRunner(job, shutdown).recover()


class JobRunner:
    def __init__(self, job: Job, shutdown: threading.Event) -> None:
        self.job, self.shutdown = job, shutdown
        self.handler = handler_for(job)
        self.handler.shutdown = shutdown

    def run_steps(self) -> None:
        try:
            self.handler.check_start()
        except Failure as refusal:
            self._roll_back([])
            self._end(JobStatus.FAILED, refusal.message)
            return
        failed = self.job.steps.filter(status=Status.FAILED)
        for _, batch in groupby(self.job.steps.all(), lambda step: (step.batch, step.kind)):
            if self._should_stop() or (self.handler.stops_on_failure and failed.exists()):
                break
            self._run_batch(list(batch), self._run_step, self._should_stop)
        self._finish(interruption=_WORKER_STOPPED if self.shutdown.is_set() else "")

    def recover(self) -> None:
        for step in self.job.steps.filter(status=Status.RUNNING):
            context = StepContext(self.job, step, self.shutdown)
            self.handler.recover_step(context)
            self._finish_step(context, Status.CANCELLED, _WORKER_LOST)
        self._finish(interruption=_WORKER_LOST)

    def _finish(self, *, interruption: str) -> None:
        job = self.job
        steps = list(job.steps.exclude(kind=Kind.ROLLBACK).defer("log"))
        statuses = {step.status for step in steps}
        completed = statuses <= {Status.SUCCESS, Status.SKIPPED} and all(step.started_time for step in steps)
        if completed and Status.SUCCESS in statuses:
            self._end(JobStatus.SUCCEEDED, "")
            return
        if self._hands_over():
            return
        changed = [step for step in steps if step.before]
        self._roll_back(changed)
        job.refresh_from_db(fields=["cancelled_by"])
        failed = [step for step in steps if step.status == Status.FAILED]
        if failed or completed:  # there was nothing to act on
            result, cause = JobStatus.FAILED, _messages(failed or steps)
        elif job.cancelled_by or not interruption:
            result, cause = JobStatus.CANCELLED, f"Cancelled by {job.cancelled_by}."
        else:
            result, cause = JobStatus.INTERRUPTED, interruption
        undone = list(job.steps.filter(kind=Kind.ROLLBACK).exclude(status=Status.CANCELLED).defer("log"))
        restored = {step.target_key for step in undone if step.status == Status.SUCCESS}
        if stuck := [step for step in undone if step.status == Status.FAILED]:
            result, cause = JobStatus.ROLLBACK_FAILED, f"{cause} Then the rollback failed: {_messages(stuck)}"
        elif restored:
            cause += " Every node that was changed is back as it was."
            went_wrong = failed or (result == JobStatus.INTERRUPTED and self.handler.interruption_is_failure)
            if went_wrong and any(s.target_key in restored and self.handler.was_in_service(s) for s in changed):
                result = JobStatus.ROLLED_BACK
        self._end(result, cause)

    def _roll_back(self, changed: list[Step]) -> None:
        """Nothing blocks this: neither lost rights, nor a cancellation, nor another node's failure."""
        job = self.job

        def plan() -> None:
            job.steps.filter(status=Status.PENDING).exclude(kind=Kind.ROLLBACK).update(status=Status.SKIPPED)
            undoing = job.steps.filter(kind=Kind.ROLLBACK).exclude(status=Status.CANCELLED)
            planned = {step.target_key for step in undoing}  # by a worker that crashed during the rollback
            for step in self.handler.undo_order(changed):
                if step.target_key not in planned:
                    fields = self.handler.rollback_fields(step)
                    job.steps.create(kind=Kind.ROLLBACK, batch=step.batch, node_id=step.node_id, **fields)

        under_lease(job, plan)
        originals = {step.target_key: step for step in changed}

        def undo(context: StepContext) -> str:
            if context.step.target_key not in originals:
                raise Failed("Its target was removed.")
            return self.handler.undo_step(context, originals[context.step.target_key])

        for _, batch in groupby(job.steps.filter(kind=Kind.ROLLBACK, status=Status.PENDING), lambda step: step.batch):
            self._run_batch(list(batch), undo, lambda: self._hands_over() or not job.while_held().exists())

    def _run_batch(
        self, steps: list[Step], work: Callable[[StepContext], str], should_stop: Callable[[], bool]
    ) -> None:
        cancelled = threading.Event()
        with ThreadPoolExecutor(MAX_BATCH, thread_name_prefix="step") as threads:
            running = [threads.submit(self._execute, step.pk, work, cancelled) for step in steps]
            release_connection()
            while wait(running, timeout=0.25).not_done:
                with best_effort():
                    if should_stop():
                        cancelled.set()
                release_connection()
        for future in running:
            future.result()

    def _execute(self, step_id: int, work: Callable[[StepContext], str], cancelled: threading.Event) -> None:
        try:
            with retrying_reads():
                step = Step.objects.filter(pk=step_id).first()
                if step is None:
                    raise LeaseLost
                context = StepContext(self.job, step, cancelled)
                context.save(status=Status.RUNNING, started_time=timezone.now())
                self._finish_step(context, *_outcome(work, context))
        finally:
            connections.close_all()

    def _run_step(self, context: StepContext) -> str:
        as_it_is_now = handler_for(Job.objects.get(pk=self.job.pk))
        if not self.job.is_plan_undo and (affected := as_it_is_now.affected_by(context.step)):
            retrying(recheck, self.job.auth, affected)
        return self.handler.run_step(context)

    def _finish_step(self, context: StepContext, status: Status, message: str) -> None:
        outcome = {"status": status, "message": context.connector.redact(message), "finished_time": timezone.now()}

        def store() -> None:
            if Step.objects.filter(pk=context.step.pk, status=Status.RUNNING).update(**outcome):
                self.handler.step_finished(context.step)

        vars(context.step).update(outcome)
        under_lease(self.job, store)

    def _hands_over(self) -> bool:
        """The job then stays `running`, and the next worker recovers it."""
        return self.handler.waits_for_jobs and self.shutdown.is_set()

    def _should_stop(self) -> bool:
        job = self.job
        return self.shutdown.is_set() or not exists(Job, pk=job.pk, lease_holder=job.lease_holder, cancelled_by="")

    def _end(self, result: JobStatus, message: str) -> None:
        job = self.job
        job.refresh_from_db(fields=["warnings", "cancelled_by"])
        result, message = self.handler.conclude(result, message)
        message = " ".join([message, *job.warnings.splitlines()]).strip()

        def store() -> None:
            running = job.while_held().filter(status=JobStatus.RUNNING)
            if not running.update(status=result, message=message, finished_time=timezone.now()):
                return
            Change.objects.filter(job=job).update(status=result, approver=approver_of(job.auth))
            self.handler.job_finished(result)
            # Whoever asked may be long gone. A plan reports for its jobs.
            went_wrong = result not in (JobStatus.SUCCEEDED, JobStatus.CANCELLED)
            if went_wrong and self.handler.notifies_of_failure and not job.plan_step_id:
                title = f"{job} of {job.title or job.subject}: {result.label}"
                notify(title, f"Asked by {job.actor_name}. {message}", job.project_ids)

        under_lease(job, store)


def _outcome(work: Callable[[StepContext], str], context: StepContext) -> tuple[Status, str]:
    try:
        return Status.SUCCESS, work(context)
    except NothingToDo as reason:
        return Status.SKIPPED, str(reason)
    except LeaseLost:
        raise
    except Exception as error:
        status = Status.CANCELLED if context.cancelled.is_set() else Status.FAILED
        told = "The server's database failed" if isinstance(error, DatabaseError) else "An unexpected error occurred"
        return status, as_failure(error, str(context.step), told=told).message


def _messages(steps: Sequence[Step]) -> str:
    more = f" And {len(steps) - 3} more." if len(steps) > 3 else ""
    return " ".join(dict.fromkeys(step.message for step in steps[:3])) + more
