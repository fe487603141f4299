"""Runs that a push starts. Nobody is there to repeat a push after its approval, so the run itself waits for that."""

from django.db import transaction

from stardust_mcp.access import approvals
from stardust_mcp.access.authorization import check_gates, needs_approval
from stardust_mcp.access.models import Approval
from stardust_mcp.audit.changes import record_change
from stardust_mcp.core.actor import Actor, ActorKind
from stardust_mcp.core.addresses import public_url
from stardust_mcp.core.crypto import new_secret
from stardust_mcp.jobs import queue
from stardust_mcp.jobs.previews import JobPreview
from stardust_mcp.protocol.failures import ApprovalRequired, Failed, Failure
from stardust_mcp.releases import jobs, previews
from stardust_mcp.releases.models import Job, Pipeline


@transaction.atomic
def renew_secret(actor: Actor, pipeline: Pipeline) -> str:
    pipeline.secret = new_secret("sdhook_")
    pipeline.save(update_fields=["secret"])
    record_change(actor, "pipeline_new_secret", {"name": pipeline.name}, [pipeline.label])
    return pipeline.secret


@transaction.atomic
def start_run(pipeline: Pipeline, commit: str, body_digest: str, base_url: str) -> tuple[Job, bool]:
    """The run, and whether it is new. A delivery is known by its body, since the signature covers no header."""
    queue.lock_queue(pipeline.deploy.app)
    if earlier := pipeline.runs.filter(fingerprint=body_digest).first():
        return earlier, False
    auth = jobs.auth_for(Actor(ActorKind.WEBHOOK, f"webhook of {pipeline}", pipeline.pk), Job.Kind.PIPELINE)
    preview = previews.run(pipeline, commit)
    check_gates(auth.level, preview.affected)
    held = needs_approval(auth.level, preview.affected)
    job = queue.enqueue(auth, preview, body_digest, held=held)
    if held:
        _seek_approval(job, preview, base_url)
    return job, True


def release_decided() -> None:
    held = Job.objects.filter(status=Job.Status.SUBMITTED, queue_position=None)
    for job in held.exclude(auth_approval__in=approvals.pending().values("pk")):
        with transaction.atomic():
            queue.lock_queue(job.app)
            if not held.select_for_update().filter(pk=job.pk).exists():
                continue  # cancelled meanwhile
            try:
                _seek_approval(job, _preview_again(job), public_url())
            except Failure as refusal:
                queue.drop(job, refusal.message)


def _preview_again(job: Job) -> JobPreview:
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
    return preview


def _seek_approval(job: Job, preview: JobPreview, base_url: str) -> None:
    """An approval holds for the config version that it showed. If another is published by now, this asks anew."""
    arguments = {"pipeline_id": job.pipeline_id, "run_id": job.pk}
    try:
        approval = approvals.claim(job.auth, arguments, preview.affected, base_url=base_url, reason="A push.")
    except ApprovalRequired as asked:
        job.auth_approval = asked.details["approval_id"]
        job.message = f"It waits for a person's approval at {asked.details['url']}."
    else:
        job.auth_approval, job.message, job.queue_position = approval.pk, "", queue.next_position(job.app)
    job.config_version = preview.job.config_version
    job.save(update_fields=["auth_approval", "message", "queue_position", "config_version"])
