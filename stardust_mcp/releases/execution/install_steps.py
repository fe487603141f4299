"""The steps that change an install. After each, whatever its outcome, the install is probed and its row updated."""

import io
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from typing import Self

from stardust_mcp.configs.published import Environment
from stardust_mcp.jobs.context import NothingToDo, StepContext, under_lease
from stardust_mcp.protocol.failures import Failed, Failure
from stardust_mcp.releases import installs, versions
from stardust_mcp.releases.models import Install, Runner, Step, Version
from stardust_mcp.releases.node import layout, runners
from stardust_mcp.releases.node.probe import InstallStatus, probe_install
from stardust_mcp.remote import transfer

TRANSFER_SECONDS = 3600
# An app must stay healthy this long. Otherwise one that is about to exit, because its port is taken, would pass.
SETTLE_SECONDS = 0.5
SETTLE_SECONDS_UNCHECKED = 2.0


@dataclass(frozen=True, kw_only=True)
class PreviousState:
    """`Step.before`. The environment, which holds secrets, is kept on the node instead."""

    release: str
    config_version: int | None
    running: bool
    healthy: bool
    should_run: bool | None
    version_id: int | None
    previous_version_id: int | None

    @classmethod
    def of(cls, step: Step) -> Self:
        assert step.before is not None
        return cls(**step.before)

    def matches(self, status: InstallStatus) -> bool:
        return all(
            getattr(self, name) == getattr(status, name) for name in ("release", "config_version", "running", "healthy")
        )


class InstallSteps:
    def __init__(self, context: StepContext, install: Install) -> None:
        self.context, self.install = context, install
        self.controls = runners.controls(install, context.target)

    def deploy(self, version: Version, environment: Environment) -> str:
        with self._probing() as current:
            self._upload(version, current)
            self._replace(current, version.release, version.name, environment)
        return f"Version {version} is healthy."

    def restart(self, environment: Environment) -> str:
        with self._probing() as current:
            self._require_installed()
            self._replace(current, current.release, str(self.install.version or ""), environment)
        return "Restarted, and healthy."

    def start(self, environment: Environment) -> str:
        with self._probing() as current:
            self._require_installed()
            if current.running:
                self._update(should_run=True)
                self._await_health()
            else:
                self._replace(current, current.release, str(self.install.version or ""), environment)
                self.context.save(before=None)  # it stays up, whatever becomes of the other nodes
        return "It was running already." if current.running else "Started, and healthy."

    def stop(self) -> str:
        with self._probing() as current:
            self._require_installed()
            self._update(should_run=False)
            self._stop_app()
        if self.install.state in (Install.State.HEALTHY, Install.State.UNHEALTHY):
            raise Failed(f"It still runs on {self.install.node} after it was told to stop.")
        return "Stopped." if current.running else "It was stopped already."

    def undo(self, step: Step) -> str:
        before, context, install = PreviousState.of(step), self.context, self.install
        with self._probing() as current:
            if step.status == Step.Status.FAILED and before.matches(current):
                self._update(should_run=before.should_run)
                raise NothingToDo("The node is as it was.")
            self._stop_app()
            if install.folder:
                context.run(layout.restore(install, before.release), "restore the release and the environment")
            previous = Version.objects.filter(pk=before.previous_version_id or 0).first()
            self._update(should_run=before.should_run, version=context.step.version, previous_version=previous)
            if not before.running:
                return "It is stopped, as it was before."
            self._start_app()
        return f"Back on {f'version {install.version}' if install.version else 'what it ran before'}, and healthy."

    @contextmanager
    def _probing(self) -> Iterator[InstallStatus]:
        current = installs.try_probe(self.install)
        self._record(current)
        if isinstance(current, str):
            raise Failed(current)
        try:
            yield current
        finally:
            self._record(installs.try_probe(self.install))

    def _record(self, finding: InstallStatus | str) -> None:
        with under_lease(self.context.job):
            installs.record(self.install, finding)

    def _update(self, **changes: object) -> None:
        with under_lease(self.context.job):
            installs.update(self.install, **changes)

    def _require_installed(self) -> None:
        if self.install.state == Install.State.EMPTY:
            raise NothingToDo("No version is installed there.")

    def _upload(self, version: Version, current: InstallStatus) -> None:
        context, install = self.context, self.install
        if "present" not in context.run(layout.prepare(install, version.release), "prepare the folder").stdout.text:
            context.log(f"> send version {version} ({version.size} bytes) and check its SHA-256")
            with versions.open_archive(version) as archive:
                path, digest = layout.archive_path(install), version.sha256
                transfer.upload(
                    context.connector, context.target, archive, path, timeout=TRANSFER_SECONDS, sha256=digest
                )
            unpack = layout.unpack(install, version.release, compressed=version.is_compressed)
            context.run(unpack, "unpack it", timeout=TRANSFER_SECONDS)
        previous = install.previous_version.release if install.previous_version else ""
        context.run(layout.prune(install, version.release, current.release, previous), "remove old releases")

    def _replace(self, current: InstallStatus, release: str, version: str, environment: Environment) -> None:
        context, install = self.context, self.install
        if install.folder:
            content = io.BytesIO(layout.environment_file(install, environment, version))
            context.run(layout.stage_environment(install), f"write config version {environment.version}", stdin=content)
        before = PreviousState(
            release=current.release,
            config_version=current.config_version,
            running=current.running,
            healthy=current.healthy,
            should_run=install.should_run,
            version_id=install.version_id,
            previous_version_id=install.previous_version_id,
        )
        context.save(before=asdict(before))
        self._update(should_run=True)
        same_config = not install.folder or environment.version == (current.config_version or 0)
        try:
            self._stop_app()
            if install.folder:
                context.run(layout.switch(install, release), "switch over")
            self._start_app()
        finally:
            # There is nothing else to return to, unless it was cut short between the stop and the start.
            if current.running and release == current.release and same_config and not context.cancelled.is_set():
                context.save(before=None)

    def _stop_app(self) -> None:
        with under_lease(self.context.job):
            installs.mark_changing(self.install)
        self.context.run(self.controls.stop, "stop it")

    def _start_app(self) -> None:
        try:
            self.context.run(self.controls.start, "start it")
            self._await_health()
        except Failure:
            with suppress(Failure):
                log = runners.read_log(self.context.connector, self.install, self.context.target, lines=30, timeout=10)
                self.context.log(f"> the end of the app's log\n{log.text}")
            raise

    def _await_health(self) -> None:
        context, deploy = self.context, self.install.deploy
        context.log("> wait until it is healthy")
        settle = SETTLE_SECONDS if deploy.health_check else SETTLE_SECONDS_UNCHECKED
        began, healthy_since = time.monotonic(), None
        while True:
            status, now = probe_install(context.connector, self.install, context.target), time.monotonic()
            healthy_since = (healthy_since or now) if status.healthy else None
            if healthy_since and now - healthy_since >= settle:
                return
            if deploy.runner == Runner.PROCESS and not status.running:
                raise Failed(f"It ended on {context.target.name} right after its start.")
            if not healthy_since and now - began >= deploy.health_timeout:
                raise Failed(
                    f"It was not healthy on {context.target.name} within {deploy.health_timeout} s. {status.detail}"
                )
            context.cancelled.wait(settle if healthy_since else min(0.1 + (now - began) / 10, 2))
