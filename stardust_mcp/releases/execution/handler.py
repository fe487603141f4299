"""Builds, installs, starts and stops, as the job engine runs them."""

import threading
from typing import Any

from stardust_mcp.access.resource import Resource
from stardust_mcp.configs import published
from stardust_mcp.jobs.context import StepContext, under_lease
from stardust_mcp.jobs.handlers import JobHandler
from stardust_mcp.jobs.models import Job, Step
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.releases import changes, installs, reserved_keys
from stardust_mcp.releases.execution import building, release_command
from stardust_mcp.releases.execution.install_steps import InstallSteps
from stardust_mcp.releases.execution.previous_state import PreviousState
from stardust_mcp.releases.models import History, Install, Version
from stardust_mcp.releases.node.health import Unhealthy
from stardust_mcp.releases.verification import labels, rejections
from stardust_mcp.releases.verification import steps as verification
from stardust_mcp.releases.verification.verifier import Verifier

Kind = Step.Kind


class ReleaseHandler(JobHandler):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._configs: dict[str, published.Environment] = {}
        self._reading_config = threading.Lock()

    @property
    def subject(self) -> Resource | None:
        job = self.job
        return job.app if job.kind in Job.APP_KINDS else job.pipeline or job.deploy or job.app

    @property
    def stops_on_failure(self) -> bool:
        return self.job.kind not in (Job.Kind.START, Job.Kind.STOP)  # their nodes do not depend on each other

    def check_start(self) -> None:
        job = self.job
        if job.spec.get("names_no_version") and job.deploy and job.version:  # a job ahead may have rejected it
            rejections.refuse_unnamed(job.deploy, job.version)

    def run_step(self, context: StepContext) -> str:
        step = context.step
        if step.kind == Kind.BUILD:
            return building.build(context)
        if step.kind == Kind.VERIFY:
            return Verifier(context).run()
        install = _install_of(step)
        if not (install.enable and install.deploy.enable):
            raise Failed(f"{install} was disabled meanwhile.")
        if left := step.spec.get("left"):  # a job ahead of this revert may have changed it
            require_unchanged(install, **left)
        if step.kind == Kind.REVERT:
            return "It was so before that change too."
        steps = InstallSteps(context, install)
        if step.kind == Kind.STOP:
            return steps.stop()
        environment = self._environment(install)
        if warning := reserved_keys.warning(install.configured, environment.variables):
            context.log(warning.strip())  # a start that fails over such a key has no message of ours
        if step.kind in (Kind.START, Kind.RESTART):
            environment = labels.add_to(environment, install, install.version)
            return (steps.start(environment) if step.kind == Kind.START else steps.restart(environment)) + warning
        if step.version is None or not step.version.enable:
            raise Failed("The version was disabled or removed meanwhile.")
        if step.kind == Kind.RELEASE:
            return steps.release(step.version, environment)
        if self.job.kind == Job.Kind.PIPELINE:
            rejections.warn_of_rebuild(context, step.version)
        try:
            return steps.deploy(step.version, labels.add_to(environment, install, step.version)) + warning
        except Unhealthy as failure:
            rejections.reject_after_failure(context, [step], f"It failed its health check. {failure.message}")
            raise

    def undo_step(self, context: StepContext, original: Step) -> str:
        return InstallSteps(context, _install_of(context.step)).undo(original)

    def recover_step(self, context: StepContext) -> None:
        if install := installs.loaded().filter(pk=context.step.install_id or 0).first():
            finding = installs.try_probe(install)
            under_lease(self.job, installs.record, install, finding)

    def rollback_fields(self, original: Step) -> dict[str, Any]:
        version = Version.objects.filter(pk=PreviousState.of(original).version_id or 0).first()
        return {"install_id": original.install_id, "version": version}

    def was_in_service(self, original: Step) -> bool:
        return PreviousState.of(original).running

    def step_finished(self, step: Step) -> None:
        job = self.job
        deploy_id = step.install.deploy_id if step.install else job.deploy_id
        if deploy_id and step.status != Step.Status.SKIPPED and step.kind not in (Kind.REVERT, Kind.VERIFY):
            version = step.version or (step.install and step.kind != Kind.ROLLBACK and step.install.version)
            History.objects.create(
                deploy_id=deploy_id,
                node=step.node,
                job=job,
                action="rollback" if job.kind == Job.Kind.ROLLBACK else step.get_kind_display(),
                success=step.status == Step.Status.SUCCESS,
                version=str(version or ""),
                remark=step.message,
                actor_kind=job.actor_kind,
                actor_name=job.actor_name,
            )

    def conclude(self, status: Job.Status, message: str) -> tuple[Job.Status, str]:
        notes = [] if status == Job.Status.SUCCEEDED else [release_command.what_stays(self.job)]
        drained = installs.loaded().filter(drained=True, pk__in=self.job.steps.values("install"))
        notes += [f"{install} is left drained: app_start runs its resume command." for install in drained]
        return status, " ".join(filter(None, [message, *notes]))

    def job_finished(self, status: Job.Status) -> None:
        if self.job.change_id:
            changes.complete(self.job)
        if status == Job.Status.SUCCEEDED:
            rejections.settle(self.job)

    def describe(self) -> dict[str, Any]:
        job = self.job
        return {
            "deploy_id": job.deploy_id,
            "deploy_name": job.deploy and job.deploy.name,
            "version": job.version and job.version.name,
            **({"verification": report} if (report := verification.report(job)) else {}),
        }

    def _environment(self, install: Install) -> published.Environment:
        """Read once, so that every node gets what the canary has proved."""
        scope = install.deploy.config_scope
        with self._reading_config:
            if scope not in self._configs:
                self._configs[scope] = published.environment(install.deploy.app, scope)
        environment, approved = self._configs[scope], self.job.config_version
        if self.job.auth_approval and environment.version != approved:
            raise Failed(f"The approval was for config version {approved}, but {environment.version} is published now.")
        return environment


def require_unchanged(install: Install, version_id: int | None, running: bool | None = None) -> None:
    """Raises Failed unless the install is as a job left it."""
    if install.version_id != version_id:
        raise Failed(f"{install} has changed since: version {install.version} was installed there.")
    seen_running = install.state in (Install.State.HEALTHY, Install.State.UNHEALTHY)
    if running is not None and (install.should_run != running or (seen_running and not running)):
        raise Failed(f"{install} has changed since: it was {'stopped' if running else 'started'} again.")


def _install_of(step: Step) -> Install:
    step.install = installs.loaded().filter(pk=step.install_id or 0).first()
    if step.install is None:
        raise Failed("Its target was removed.")
    return step.install
