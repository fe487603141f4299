"""Runs that a push starts. Nobody is there to repeat a push after its approval, so the run itself waits for that."""

from django.db import transaction

from stardust_mcp.access import approvals, principal
from stardust_mcp.access.context import AuthContext
from stardust_mcp.access.models import Approval
from stardust_mcp.access.scope import Level
from stardust_mcp.audit.recorder import record_change
from stardust_mcp.changes.models import Change
from stardust_mcp.core.actor import Actor, ActorKind
from stardust_mcp.core.addresses import public_url
from stardust_mcp.core.crypto import new_secret
from stardust_mcp.dispatch.dispatcher import Caller, dispatch
from stardust_mcp.jobs import queue
from stardust_mcp.protocol.failures import ApprovalRequired, Failed, Failure, Forbidden
from stardust_mcp.releases import previews
from stardust_mcp.releases.commits import read_commit, subject_of
from stardust_mcp.releases.models import Job, Pipeline


@transaction.atomic
def renew_secret(actor: Actor, pipeline: Pipeline, given: str = "") -> str:
    pipeline.secret = given or new_secret("sdhook_")
    pipeline.save(update_fields=["secret"])
    record_change(actor, "pipeline_new_secret", {"name": pipeline.name}, [pipeline])
    return pipeline.secret


def start_run(pipeline: Pipeline, commit: str, body_digest: str, base_url: str, message: str = "") -> tuple[Job, bool]:
    """The run, and whether it is new. A delivery is known by its body, since most signatures cover no header."""
    actor = Actor(ActorKind.WEBHOOK, f"webhook of {pipeline}", pipeline.pk)
    if not commit:  # an approval needs one, and a node must not be asked under the queue's lock
        preview = previews.run(pipeline)
        if any(row.approval_level == Level.OPERATE for row in preview.affected.resources):
            for row in preview.affected.resources:
                row.check_gate(Level.OPERATE)
            commit = read_commit(actor, preview)
    with transaction.atomic():
        queue.lock_queue(pipeline.deploy.app)
        if earlier := pipeline.runs.filter(fingerprint=body_digest).first():
            return earlier, False
        auth = AuthContext(actor, "pipeline_trigger", "deploy", Level.OPERATE)
        preview = previews.run(pipeline, commit)
        preview.job.spec |= {"pushed_subject": subject_of(message)}
        job = queue.enqueue(auth, preview, body_digest, held=True)
        try:
            _trigger(job, base_url)
        except Failure as failure:  # caught inside the transaction, so that the audit keeps the refusal
            refusal = failure
            Change.objects.filter(job=job).delete()
            job.delete()
        else:
            job.refresh_from_db()
            return job, True
    raise refusal


def admit(job: Job, auth: AuthContext, config_version: int) -> None:
    """Gives a held run its place in the queue. Call it under `lock_queue`."""
    job.auth, job.message, job.queue_position = auth, "", queue.next_position()
    job.config_version = None if job.config_version is None else config_version  # None: it only builds
    job.save(update_fields=["auth_approval", "message", "queue_position", "config_version"])


def release_decided() -> None:
    held = Job.objects.filter(kind=Job.Kind.PIPELINE, status=Job.Status.SUBMITTED, queue_position=None)
    for job in held.exclude(auth_approval__in=approvals.pending().values("pk")):
        with transaction.atomic():
            queue.lock_queue(job.app)
            if not held.select_for_update().filter(pk=job.pk).exists():
                continue  # cancelled meanwhile
            try:
                _require_approved_as_it_is(job)
                _trigger(job, public_url())
            except Failure as refusal:
                queue.drop(job, refusal.message)


def load_webhook(actor: Actor) -> principal.Principal:
    project_id = Pipeline.objects.filter(pk=actor.id or 0).values_list("deploy__app__project_id", flat=True).first()
    if actor.id is None or project_id is None:
        raise Forbidden("Its pipeline was deleted.")
    return principal.for_webhook(actor.name, actor.id, project_id)


def _require_approved_as_it_is(job: Job) -> None:
    approval = Approval.objects.filter(pk=job.auth_approval or 0).first()
    if approval is None or approval.state not in (Approval.Status.APPROVED, Approval.Status.DENIED):
        raise Failed("Nobody approved it in time.")
    if approval.state == Approval.Status.DENIED:
        raise Failed(f"{approval.decided_by} denied it.")
    assert job.pipeline is not None
    preview = previews.run(job.pipeline, job.pushed_commit)
    same_nodes = [step.node_id for step in preview.steps] == list(job.steps.values_list("node", flat=True))
    if not same_nodes or preview.job.branch != job.branch:
        raise Failed("The pipeline's branch or nodes changed while it waited for approval.")


def _trigger(job: Job, base_url: str) -> None:
    """An approval holds for the config version that it showed. If another is published by now, this asks anew."""
    caller, arguments = (
        Caller(load_webhook(job.auth.actor), base_url),
        {"pipeline_id": job.pipeline_id, "run_id": job.pk},
    )
    try:
        dispatch(caller, "pipeline_trigger", arguments, reason="A push.", trusted=True)
    except ApprovalRequired as asked:
        job.auth_approval = asked.details["approval_id"]
        job.message = f"It waits for a person's approval at {asked.details['url']}."
        job.save(update_fields=["auth_approval", "message"])
