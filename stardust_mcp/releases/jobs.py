"""Submitting a release job from outside an action."""

from stardust_mcp.access.context import AuthContext
from stardust_mcp.access.scope import Level
from stardust_mcp.core.actor import Actor
from stardust_mcp.jobs import queue
from stardust_mcp.jobs.models import Job
from stardust_mcp.jobs.previews import JobPreview


def auth_for(actor: Actor, kind: str) -> AuthContext:
    """The AuthContext of a job that a person, a webhook or the platform submits."""
    module = "app" if kind in Job.APP_KINDS else "deploy"
    action = "pipeline_trigger" if kind == Job.Kind.PIPELINE else f"{module}_{kind}"
    return AuthContext(actor, action, module, Level.OPERATE)


def submit_as(actor: Actor, preview: JobPreview) -> Job:
    return queue.submit(auth_for(actor, preview.job.kind), preview)[0]
