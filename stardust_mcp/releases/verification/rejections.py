"""Versions that were found bad, so that nobody ships one again without meaning to."""

from collections.abc import Sequence

from django.db import transaction

from stardust_mcp.audit.recorder import record_change
from stardust_mcp.core.actor import Actor
from stardust_mcp.jobs.context import StepContext, under_lease
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.releases import changes
from stardust_mcp.releases.models import DeploySet, Install, Job, Step, Version
from stardust_mcp.releases.verification import steps as verification_steps
from stardust_mcp.releases.verification.findings import Verdict

MAX_REASON = 500


def reject_after_failure(context: StepContext, installing: Sequence[Step], reason: str) -> None:
    """Unless those nodes ran it before: then only its config or its settings are new, and it is not at fault."""
    if any(changes.version_before(step) != step.version for step in installing):
        masked = " ".join(context.connector.redact(reason).split())[:MAX_REASON].rstrip(".")
        version = Version.objects.filter(pk=installing[0].version_id or 0)
        under_lease(context.job, version.update, rejected=f"{masked} (job {context.job.pk}).")


def settle(job: Job) -> None:
    """For a job that succeeded: rejects what it rolled back from, and clears what it has proved."""
    done = [step for step in changes.done_steps(job) if step.kind == Step.Kind.DEPLOY]
    if job.kind == Job.Kind.ROLLBACK:
        left = {before.pk for step in done if (before := changes.version_before(step)) and before != step.version}
        reason = f"{job.actor_name} rolled back from it (job {job.pk})."
        Version.objects.filter(pk__in=left, rejected="").update(rejected=reason)
    verification = verification_steps.report(job)
    # A rollback is not verified, so it proves nothing in a set whose versions are.
    proved = verification["verdict"] == Verdict.PASSED if verification else not (job.deploy and job.deploy.verify)
    if done and proved:
        version = done[0].version
        if version and not Install.objects.filter(Install.ACTIVE, deploy=version.deploy_id).exclude(version=version):
            Version.objects.filter(pk=version.pk).update(rejected="")


@transaction.atomic
def clear(actor: Actor, version: Version) -> None:
    Version.objects.filter(pk=version.pk).update(rejected="")
    record_change(actor, "version_clear_rejection", {"rejected": version.rejected}, [version])


def refuse_unnamed(deploy: DeploySet, version: Version) -> None:
    if deploy.verify and version.rejected:
        raise Failed(
            f"This would ship version {version} again, which was rejected: {version.rejected} Nothing was done. "
            "Name a version in deploy_rollout or deploy_install: this one too, if you mean it."
        )


def warnings(steps: Sequence[Step]) -> str:
    """Lines for a job's `warnings`."""
    rejected = dict.fromkeys(step.version for step in steps if step.version and step.version.rejected)
    return "".join(f"Version {version} had been rejected: {version.rejected}\n" for version in rejected)


def warn_of_rebuild(context: StepContext, version: Version) -> None:
    """A pipeline makes a new version each time, also of a commit that has not changed."""
    twins = Version.objects.filter(deploy=version.deploy_id, commit_id=version.commit_id).exclude(rejected="")
    if version.commit_id and not version.rejected and (twin := twins.last()):
        context.warn(f"Version {version} has the same commit as version {twin}, which was rejected: {twin.rejected}")
