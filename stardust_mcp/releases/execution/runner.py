"""Runs the steps of a job batch by batch, and undoes them if one does not succeed.

Undoing needs only what the steps stored, so it is the same after a failure, a cancellation and a worker crash.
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
from stardust_mcp.access.context import AffectedResources
from stardust_mcp.configs import published
from stardust_mcp.core.notifications import notify
from stardust_mcp.core.waiting import release_connection
from stardust_mcp.protocol.crashes import as_failure
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.releases import installs
from stardust_mcp.releases.execution import building
from stardust_mcp.releases.execution.context import LeaseLost, StepContext, under_lease
from stardust_mcp.releases.execution.install_steps import InstallSteps, NothingToDo
from stardust_mcp.releases.models import Install, Job, Step, Version
from stardust_mcp.releases.previews import MAX_BATCH

Kind = Step.Kind
Status = Step.Status
JobStatus = Job.Status
_WORKER_STOPPED = "The worker stopped in the middle of it."


def run(job: Job, shutdown: threading.Event) -> None:
    with suppress(LeaseLost):
        JobRunner(job, shutdown).run_steps()


def recover(job: Job, shutdown: threading.Event) -> None:
    """For a job that says `running` and that no worker holds."""
    with suppress(LeaseLost):
        for step in job.steps.filter(status=Status.RUNNING):
            if install := installs.loaded().filter(pk=step.install_id or 0).first():
                finding = installs.try_probe(install)
                with under_lease(job):
                    installs.record(install, finding)
            StepContext(job, step, shutdown).finish(Status.CANCELLED, _WORKER_STOPPED)
        JobRunner(job, shutdown).finish(interrupted=True)


class JobRunner:
    def __init__(self, job: Job, shutdown: threading.Event) -> None:
        self.job, self.shutdown = job, shutdown
        self._configs: dict[str, published.Environment] = {}
        self._reading_config = threading.Lock()

    def run_steps(self) -> None:
        independent = self.job.kind in (Job.Kind.START, Job.Kind.STOP)  # their nodes do not depend on each other
        for _, batch in groupby(self.job.steps.all(), lambda step: step.batch):
            if self._should_stop() or (not independent and self.job.steps.filter(status=Status.FAILED).exists()):
                break
            self._run_batch(list(batch), self._run_step, self._should_stop)
        self.finish(interrupted=self.shutdown.is_set())

    def finish(self, *, interrupted: bool) -> None:
        job = self.job
        steps = list(job.steps.exclude(kind=Kind.ROLLBACK).defer("log"))
        statuses = {step.status for step in steps}
        completed = statuses <= {Status.SUCCESS, Status.SKIPPED} and all(step.started_time for step in steps)
        if completed and Status.SUCCESS in statuses:
            self._end(JobStatus.SUCCEEDED, "")
            return
        self._roll_back([step for step in steps if step.before])
        job.refresh_from_db(fields=["cancelled_by"])
        failed = [step for step in steps if step.status == Status.FAILED]
        if failed or completed:  # there was nothing to act on
            result, cause = JobStatus.FAILED, _messages(failed or steps)
        elif job.cancelled_by or not interrupted:
            result, cause = JobStatus.CANCELLED, f"Cancelled by {job.cancelled_by}."
        else:
            result, cause = JobStatus.INTERRUPTED, _WORKER_STOPPED
        undone = list(job.steps.filter(kind=Kind.ROLLBACK).exclude(status=Status.CANCELLED).defer("log"))
        restored = {step.install_id for step in undone if step.status == Status.SUCCESS}
        if stuck := [step for step in undone if step.status == Status.FAILED]:
            result, cause = JobStatus.ROLLBACK_FAILED, f"{cause} Then the rollback failed: {_messages(stuck)}"
        elif restored:
            cause += " Every node that was changed is back as it was."
            if failed and any(step.install_id in restored and step.before["running"] for step in steps if step.before):
                result = JobStatus.ROLLED_BACK
        self._end(result, cause)

    def _roll_back(self, changed: list[Step]) -> None:
        """Nothing blocks this: neither lost rights, nor a cancellation, nor another node's failure."""
        job = self.job
        with under_lease(job):
            job.steps.filter(status=Status.PENDING).exclude(kind=Kind.ROLLBACK).update(status=Status.SKIPPED)
            undoing = job.steps.filter(kind=Kind.ROLLBACK).exclude(status=Status.CANCELLED)
            planned = set(undoing.values_list("batch", "install"))  # by a worker that died on the way back
            for step in reversed(changed):
                if (step.batch, step.install_id) not in planned:
                    version = Version.objects.filter(pk=step.before["version_id"] or 0).first()
                    place = {"batch": step.batch, "node_id": step.node_id, "install_id": step.install_id}
                    job.steps.create(kind=Kind.ROLLBACK, version=version, **place)
        by_install = {step.install_id: step for step in changed}
        for _, batch in groupby(job.steps.filter(kind=Kind.ROLLBACK, status=Status.PENDING), lambda step: step.batch):
            self._run_batch(
                list(batch),
                lambda context: InstallSteps(context, _install_of(context.step)).undo(
                    by_install[context.step.install_id]
                ),
                lambda: not job.while_held().exists(),
            )

    def _run_batch(
        self, steps: list[Step], work: Callable[[StepContext], str], should_stop: Callable[[], bool]
    ) -> None:
        cancelled = threading.Event()
        with ThreadPoolExecutor(MAX_BATCH, thread_name_prefix="step") as threads:
            running = [threads.submit(self._execute, step.pk, work, cancelled) for step in steps]
            release_connection()
            while wait(running, timeout=0.25).not_done:
                with suppress(DatabaseError):  # if that lasts, the lease runs out, which sets `shutdown`
                    if should_stop():
                        cancelled.set()
                release_connection()
        for future in running:
            future.result()

    def _execute(self, step_id: int, work: Callable[[StepContext], str], cancelled: threading.Event) -> None:
        try:
            with under_lease(self.job):
                context = StepContext(self.job, Step.objects.get(pk=step_id), cancelled)
                context.save(status=Status.RUNNING, started_time=timezone.now())
            context.finish(*_outcome(work, context))
        finally:
            connections.close_all()

    def _run_step(self, context: StepContext) -> str:
        step, subject = context.step, Job.objects.get(pk=self.job.pk).subject
        nodes = [step.node] if step.node else []
        recheck(
            self.job.auth,
            AffectedResources([subject, *nodes]) if step.needs_grant else AffectedResources([subject], nodes),
        )
        if step.kind == Kind.BUILD:
            return building.build(context)
        install = _install_of(step)
        if not (install.enable and install.deploy.enable):
            raise Failed(f"{install} was disabled meanwhile.")
        steps = InstallSteps(context, install)
        if step.kind == Kind.STOP:
            return steps.stop()
        environment = self._environment(install)
        if step.kind != Kind.DEPLOY:
            return steps.start(environment) if step.kind == Kind.START else steps.restart(environment)
        if step.version is None or not step.version.enable:
            raise Failed("The version was disabled or removed meanwhile.")
        return steps.deploy(step.version, environment)

    def _environment(self, install: Install) -> published.Environment:
        """Read once, so that every node gets what the canary has proved."""
        scope = install.deploy.config_scope
        with self._reading_config:
            if scope not in self._configs:
                self._configs[scope] = published.environment(self.job.app, scope)
        environment, approved = self._configs[scope], self.job.config_version
        if self.job.auth_approval and environment.version != approved:
            raise Failed(f"The approval was for config version {approved}, but {environment.version} is published now.")
        return environment

    def _should_stop(self) -> bool:
        return self.shutdown.is_set() or not self.job.while_held().filter(cancelled_by="").exists()

    def _end(self, result: JobStatus, message: str) -> None:
        job = self.job
        with under_lease(job):
            job.while_held().update(status=result, message=message, finished_time=timezone.now())
            if result not in (JobStatus.SUCCEEDED, JobStatus.CANCELLED):  # whoever asked may be long gone
                notify(f"{job} of {job.subject}: {result.label}", f"Asked by {job.actor_name}. {message}")


def _outcome(work: Callable[[StepContext], str], context: StepContext) -> tuple[Status, str]:
    try:
        return Status.SUCCESS, work(context)
    except NothingToDo as reason:
        return Status.SKIPPED, str(reason)
    except LeaseLost:
        raise
    except Exception as error:
        return Status.CANCELLED if context.cancelled.is_set() else Status.FAILED, as_failure(
            error, str(context.step)
        ).message


def _install_of(step: Step) -> Install:
    step.install = installs.loaded().filter(pk=step.install_id or 0).first()
    if step.install is None:
        raise Failed("Its target was removed.")
    return step.install


def _messages(steps: Sequence[Step]) -> str:
    more = f" And {len(steps) - 3} more." if len(steps) > 3 else ""
    return " ".join(dict.fromkeys(step.message for step in steps[:3])) + more
