"""The commit of a build that has not run yet, for an approval or a plan. This only reads on the build node."""

import io
from functools import partial

from django.conf import settings

from stardust_mcp.core.actor import Actor
from stardust_mcp.core.previews import PreviewPart
from stardust_mcp.core.secret_values import current_masker
from stardust_mcp.core.text import storable
from stardust_mcp.core.waiting import release_connection, waiting_slot
from stardust_mcp.fleet.models import Node
from stardust_mcp.fleet.targets import new_connector, target_of
from stardust_mcp.jobs.previews import JobPreview
from stardust_mcp.protocol.failures import Failure
from stardust_mcp.releases.execution import building, git
from stardust_mcp.releases.models import Job
from stardust_mcp.remote.shell import Script

_READ_SECONDS = 20  # beyond the time to connect


def read_commit(actor: Actor, preview: JobPreview) -> str:
    """The commit that the job would build now."""
    job, node = preview.job, preview.steps[0].node
    assert job.deploy is not None and node is not None
    read = partial(_read, actor, node)
    if job.kind == Job.Kind.PACKAGE:
        return read(building.print_last_commit(job.deploy, node), "find the commit to approve").split(" ")[0]
    if ref := job.spec.get("ref"):
        return git.find_ref(read, job.deploy, job.branch, ref).commit
    return git.find_head(read, job.deploy, job.branch).commit


def show_commit(actor: Actor, preview: JobPreview) -> PreviewPart:
    job, node = preview.job, preview.steps[0].node
    assert node is not None
    try:
        subject = _built_subject(job) or (job.pushed_commit and _read_subject(actor, node, job))
    except Failure as failure:
        subject = f"Its message could not be read: {failure.message}"
    return _part(job, subject)


def show_pushed_commit(job: Job) -> PreviewPart:
    """From the database alone: it is called under the queue's lock."""
    claimed = job.spec.get("pushed_subject")
    return _part(job, _built_subject(job) or (f"According to the push: {claimed}" if claimed else ""))


def subject_of(message: str) -> str:
    return storable(current_masker().text(message.strip().partition("\n")[0].strip()))[:500]


def _part(job: Job, subject: str) -> PreviewPart:
    title = f"Ref {ref}" if (ref := job.spec.get("ref")) else f"Branch {job.branch}"
    return PreviewPart(title, f"Commit {job.pushed_commit or 'at its head'}\n{subject}".strip())


def _built_subject(job: Job) -> str:
    assert job.deploy is not None
    built = job.deploy.versions.filter(commit_id=job.pushed_commit).exclude(commit_log="").last()
    return built.commit_log if built else ""


def _read_subject(actor: Actor, node: Node, job: Job) -> str:
    assert job.deploy is not None
    if job.kind == Job.Kind.PACKAGE:
        return subject_of(_read(actor, node, building.print_last_commit(job.deploy, node), "read it").split(" ", 2)[-1])
    script = git.print_subject(job.deploy, job.branch, job.spec.get("ref", ""), job.pushed_commit)
    return subject_of(_read(actor, node, script, "read it"))


def _read(actor: Actor, node: Node, script: Script, description: str) -> str:
    target, connector = target_of(node), new_connector()
    printed, seconds = io.BytesIO(), settings.STARDUST_CONNECT_TIMEOUT + _READ_SECONDS
    with waiting_slot(f"{actor.kind}-{actor.id}"):
        release_connection()
        done = connector.run(target, script, timeout=seconds, stdout=printed)
    done.check(f"{description} on {node}")
    return printed.getvalue().decode(errors="replace")
