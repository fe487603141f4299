"""Undoing a publish: the version before it is published anew."""

import threading
from dataclasses import replace

from stardust_mcp.access.context import AuthContext
from stardust_mcp.access.scope import Level
from stardust_mcp.changes.models import Change
from stardust_mcp.changes.reading import diff_makers
from stardust_mcp.configs import editing, history, previews, published, rules
from stardust_mcp.configs.models import ConfigVersion
from stardust_mcp.core.previews import Preview, PreviewPart
from stardust_mcp.jobs import handlers, reverts
from stardust_mcp.jobs.context import StepContext, under_lease
from stardust_mcp.jobs.locks import app_key
from stardust_mcp.jobs.models import Job, Step
from stardust_mcp.protocol.failures import Failed

NAME = "config"


class ConfigReverter(reverts.Reverter):
    def check_caller(self, auth: AuthContext) -> None:
        version = self._version()
        changes = history.changes_in(version.app, [version.number])[version.number]
        rules.check_writable(auth, version.app, changes)

    def preview(self, cancelled: threading.Event) -> reverts.RevertPreview:
        version = self._version()
        app, number = version.app, version.number
        published.require_current(app, number)
        rollback = previews.preview_rollback(_unrestricted(self.change.auth), app, number - 1)
        if not rollback.publishes:
            raise Failed(f"Version {number} of the config of {app} only marked values as secret, which they stay.")
        title = f"Restore version {number - 1} of the config of {app}"
        job = Job(kind=Job.Kind.REVERT, app=app, title=title[:200], locks=[f"{app_key(app.pk)}/config"])
        job.spec = {"handler": NAME, "version": number}
        diff = PreviewPart(f"Config of {app}", history.as_diff(app, rollback.publishes), "diff")
        return reverts.RevertPreview(
            job,
            [Step(kind=Step.Kind.REVERT, title=job.title, batch=0)],
            reverts=self.change,
            shown=Preview(title, [diff], revertible=True),
            bound_to={"config_version": rollback.base.number},
            record={"reverter": NAME},
        )

    def _version(self) -> ConfigVersion:
        return ConfigVersion.objects.select_related("app").get(change=self.change)


class ConfigRevertHandler(handlers.JobHandler):
    def run_step(self, context: StepContext) -> str:
        job, number = self.job, self.job.spec["version"]
        assert job.app is not None
        under_lease(job, editing.revert, _unrestricted(job.auth), job.app, number, job.change_id)
        return f"Version {number - 1} is published anew. {job.app} has it from its next start."


def _unrestricted(auth: AuthContext) -> AuthContext:
    """Who may write which keys was settled when the revert was asked for."""
    return replace(auth, level=Level.SHELL, manages=True)


def _diff_of(change: Change) -> str:
    for version in ConfigVersion.objects.filter(change=change).select_related("app"):
        return history.as_diff(version.app, history.changes_in(version.app, [version.number])[version.number])
    return ""


def register() -> None:
    reverts.register(ConfigReverter, NAME)
    handlers.register(ConfigRevertHandler, NAME)
    diff_makers[NAME] = _diff_of
