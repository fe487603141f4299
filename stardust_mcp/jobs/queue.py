"""The job queue. A job waits for earlier jobs on the same thing. That order is the only lock, so none can leak."""

import threading
from collections import defaultdict
from collections.abc import Iterator

from django.db import transaction
from django.db.models import Max, Q, QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone

from stardust_mcp.access.context import AuthContext
from stardust_mcp.access.scope import Level
from stardust_mcp.catalog.models import App
from stardust_mcp.changes.models import Change
from stardust_mcp.changes.recording import record
from stardust_mcp.core.actor import Actor
from stardust_mcp.core.prepared import prepared
from stardust_mcp.core.queries import lock_until_commit
from stardust_mcp.core.waiting import Condition
from stardust_mcp.jobs.locks import LockTable, app_key
from stardust_mcp.jobs.models import JOB_STATUS, Job, Step
from stardust_mcp.jobs.previews import JobPreview
from stardust_mcp.protocol.failures import Busy, Failed

MAX_OPEN = 50  # for each app, and for each caller's jobs that have none or only read
MAX_RUNNING_PLANS_OF_CALLER = 4  # a plan may wait for hours, and one caller's must leave room for the others'

Status = Job.Status
_URGENT = (Job.Kind.STOP, Job.Kind.ROLLBACK, Job.Kind.REVERT)  # never refused as busy
_QUEUE_LOCK = 0x5D_4A_4F_42


@transaction.atomic
def submit(auth: AuthContext, preview: JobPreview) -> tuple[Job, bool]:
    """The job, and whether it is new: a repeat of a job that is unfinished gets that job."""
    open_jobs, fingerprint = lock_queue(preview.job.app), preview.fingerprint
    repeats = open_jobs.filter(fingerprint=fingerprint, cancelled_by="", plan_step=auth.plan_step_id)
    if same := repeats.order_by("pk").last():
        # After a stop and a start, another stop is no repeat of the first.
        targets = [step.install_id for step in preview.steps if step.install_id]
        if not open_jobs.filter(pk__gt=same.pk, steps__install__in=targets).exists():
            return same, False
    return enqueue(auth, preview, fingerprint), True


def lock_queue(app: App | None = None) -> QuerySet[Job]:
    """Holds off other changes to the queue until the transaction ends, and returns the app's unfinished jobs."""
    lock_until_commit(_QUEUE_LOCK)
    if app:  # nor is it deleted meanwhile
        App.objects.select_for_update(no_key=True).get(pk=app.pk)
    return Job.objects.filter(app=app, status__in=Job.OPEN)


def enqueue(auth: AuthContext, preview: JobPreview, fingerprint: str, *, held: bool = False) -> Job:
    """Call it under `lock_queue`. A held job gets no queue position yet."""
    job = preview.job
    app = job.app if auth.level > Level.READ else None  # or a reader could fill an app's queue
    of_no_app = Q(app=None) | Q(auth_level=Level.READ)
    alike = Job.objects.filter(
        Q(app=app) & ~of_no_app if app else Job.asked_by(auth.actor) & of_no_app, status__in=Job.OPEN
    )
    is_exempt = auth.plan_step_id or job.kind in _URGENT  # the queue may be full of jobs that wait for that plan
    if not is_exempt and alike.count() >= MAX_OPEN:
        whose = app or "yours"
        raise Busy(f"{MAX_OPEN} jobs of {whose} are unfinished already, which is the limit. Nothing was submitted.")
    job.auth, job.fingerprint, job.queue_position = auth, fingerprint, None if held else next_position()
    job.plan_step_id = auth.plan_step_id
    if draft := preview.draft_change():
        if draft.change.reverts_id and (reason := Change.objects.get(pk=draft.change.reverts_id).why_not_revertible):
            raise Failed(reason)
        draft.change.status = Change.Status.RUNNING
        job.change = record(auth, draft)
    job.save()
    for step in preview.steps:
        step.job = job
    Step.objects.bulk_create(preview.steps)
    return job


def next_position() -> int:
    return (Job.objects.filter(status__in=Job.OPEN).aggregate(last=Max("queue_position"))["last"] or 0) + 1


def due() -> QuerySet[Job]:
    """The submitted jobs that nothing stands in the way of."""
    free = [pk for pk, in_the_way in _waiting() if not in_the_way]
    return Job.objects.filter(pk__in=free, status=Status.SUBMITTED)


def why_waiting(job: Job) -> str:
    """A sentence that names the plan which keeps a job from beginning, if one does."""
    if job.status != Status.SUBMITTED:
        return ""
    in_the_way = next((others for pk, others in _waiting() if pk == job.pk), set())
    plan = Job.objects.filter(pk__in=in_the_way, kind=Job.Kind.PLAN).order_by("queue_position").only("pk").first()
    return f"It waits for plan {plan.pk}, which its sender or a project's admin can cancel." if plan else ""


def _waiting() -> Iterator[tuple[int, set[int]]]:
    """Each submitted job, and the running or earlier ones in its way. A plan's jobs take the plan's place."""
    queue = Job.objects.filter(status__in=Job.OPEN, queue_position__isnull=False).order_by(
        "status",  # running ones first
        Coalesce("plan_step__job__queue_position", "queue_position"),
        "queue_position",
    )
    taken, plans_by_caller = LockTable(), defaultdict[tuple[str, int], set[int]](set)
    columns = ("pk", "kind", "status", "auth_level", "locks", "app", "deploy", "actor_kind", "actor_id")
    for job in queue.values_list(*columns, "plan_step__job", named=True):
        keys = job.locks or ([app_key(job.app, job.deploy)] if job.app else [])
        if job.auth_level == Level.READ:  # it changes nothing, so it neither waits nor is waited for
            keys = []
        in_the_way = taken.holders(keys) - {job.plan_step__job} if job.status == Status.SUBMITTED else set()
        taken.add(keys, job.pk)
        if job.kind == Job.Kind.PLAN and not in_the_way:
            running = plans_by_caller[job.actor_kind, job.actor_id]
            if len(running) < MAX_RUNNING_PLANS_OF_CALLER:
                running.add(job.pk)
            else:
                in_the_way = running
        if job.status == Status.SUBMITTED:
            yield job.pk, in_the_way


def ended(job: Job) -> Condition:
    return Condition(
        lambda: not _if_open(pk=job.pk),
        [JOB_STATUS.topic(job.pk)],
        refresh=lambda: vars(job).update(vars(next(iter(_with_app(pk=job.pk)), job))),
    )


@prepared
def _if_open(*, pk: int) -> QuerySet[Job, int]:
    return Job.objects.filter(pk=pk, status__in=Job.OPEN).values_list("pk", flat=True)


@prepared
def _with_app(*, pk: int) -> QuerySet[Job]:
    return Job.objects.filter(pk=pk).select_related("app")


def wait_for(job: Job, seconds: float, cancelled: threading.Event | None = None) -> Job:
    """Brings the job up to date once it has ended, or once the time is up."""
    ended(job).block(seconds, cancelled)
    return job


@transaction.atomic
def cancel(actor: Actor, job: Job) -> bool:
    """False if it had ended. The worker kills what a running job is doing, and undoes what it had changed."""
    rows = Job.objects.filter(pk=job.pk, status__in=Job.OPEN)
    if not rows.update(cancelled_by=actor.name):
        return False
    drop(job, f"Cancelled by {actor.name} before it began.")
    return True


@transaction.atomic
def drop(job: Job, message: str) -> None:
    """Ends a job, unless it has begun."""
    waiting = Job.objects.filter(pk=job.pk, status=Status.SUBMITTED)
    if waiting.update(status=Status.CANCELLED, message=message, finished_time=timezone.now()):
        job.steps.update(status=Step.Status.SKIPPED)
        Change.objects.filter(job=job).update(status=Change.Status.CANCELLED)
