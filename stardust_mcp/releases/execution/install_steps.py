"""The steps that change an install. After each, whatever its outcome, the install is probed and its row updated."""

import io
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from stardust_mcp.configs.published import Environment
from stardust_mcp.jobs.context import NothingToDo, StepContext, under_lease
from stardust_mcp.protocol.failures import Failed, Failure
from stardust_mcp.releases import installs, versions
from stardust_mcp.releases.execution import crashes, sharing
from stardust_mcp.releases.models import Install, Launch, Runner, Step, Version
from stardust_mcp.releases.node import health, layout, runners, supervisor
from stardust_mcp.releases.node.probe import InstallStatus, another_program_answers, probe_install
from stardust_mcp.remote import transfer

TRANSFER_SECONDS = 3600
# The same process must stay healthy this long. Otherwise one that crashes soon after each start would pass.
SETTLE_SECONDS = 2.0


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
    # A step that 0.1 began has none of these.
    started_with: dict[str, Any] | None = None
    new_folder: str | None = None  # where the step moves the app to, if it does
    release_in_new_folder: str = ""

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

    def deploy(self, version: Version, environment: Environment) -> str:
        with self._probing() as current:
            self._upload(version, current)
            was_stopped = self.install.should_run is False and not current.running
            self._replace(current, version.release, environment, version)
            crashes.require_steady_canary(self.context, self.install)
            if was_stopped:
                self.context.warn(f"It had been stopped on purpose on {self.install.node}, and was started.")
        return f"Version {version} is healthy."

    def restart(self, environment: Environment) -> str:
        with self._probing() as current:
            self._require_installed()
            self._start_again(current, environment)
        return "Restarted, and healthy."

    def start(self, environment: Environment) -> str:
        with self._probing() as current:
            self._require_installed()
            self._note_for_revert(current)
            if current.running:
                self._update(should_run=True)
                self._await_health(self.install.launch, SETTLE_SECONDS)
                if edits := ", ".join(self.install.pending_changes):
                    self.context.warn(f"On {self.install.node} it keeps its old {edits} until it is restarted.")
            else:
                self._start_again(current, environment)
                self.context.save(before=None)  # it stays up, whatever becomes of the other nodes
        return "It was running already." if current.running else "Started, and healthy."

    def stop(self) -> str:
        with self._probing() as current:
            self._require_installed()
            self._note_for_revert(current)
            self._update(should_run=False)
            launch = self.install.launch
            self._stop_app(launch)
            sharing.move_while_stopped(self.context, self.install)
        if self.install.state in (Install.State.HEALTHY, Install.State.UNHEALTHY):
            raise Failed(f"It still runs on {self.install.node} after it was told to stop.")
        if health.asks_own_port(launch) and self._another_answers(launch):
            self.context.warn(f"Something still answers on port {launch.port} of {self.install.node}.")
        return "Stopped." if current.running else "It was stopped already."

    def undo(self, step: Step) -> str:
        before, context, install = PreviousState.of(step), self.context, self.install
        with self._probing() as current:
            launch = install.launch
            old = Launch(**before.started_with) if before.started_with else launch
            as_before = {"should_run": before.should_run, "started_with": before.started_with}
            if step.status == Step.Status.FAILED and before.matches(current) and not old.differences(launch):
                self._update(**as_before)
                raise NothingToDo("The node is as it was.")
            self._stop_before(old, launch, current)
            moved = before.new_folder is not None
            if folder := before.new_folder if moved else old.folder:
                release = before.release_in_new_folder if moved else before.release
                context.run(
                    layout.restore(replace(old, folder=folder), release), "restore the release and the environment"
                )
            previous = Version.objects.filter(pk=before.previous_version_id or 0).first()
            self._update(**as_before, version=context.step.version, previous_version=previous)
            if not before.running:
                return "It is stopped, as it was before."
            self._start_app(old)
        what = f"version {install.version}" if install.version else "what it ran before"
        return f"Back on {what}, and {install.get_state_display()}."

    @contextmanager
    def _probing(self) -> Iterator[InstallStatus]:
        current = self._probe()
        if isinstance(current, str):
            raise Failed(current)
        try:
            yield current
        finally:
            self._probe()

    def _probe(self) -> InstallStatus | str:
        launch, finding = self.install.launch, installs.try_probe(self.install)
        under_lease(self.context.job, installs.record, self.install, finding)
        # Once it has stopped for good, what counts is the place that is configured now.
        return finding if launch == self.install.launch else self._probe()

    def _update(self, **changes: object) -> None:
        under_lease(self.context.job, installs.update, self.install, **changes)

    def _note_for_revert(self, current: InstallStatus) -> None:
        self.context.save(result={"was_running": current.running, "version_id": self.install.version_id})

    def _require_installed(self) -> None:
        if self.install.state == Install.State.EMPTY:
            raise NothingToDo("No version is installed there.")

    def _upload(self, version: Version, current: InstallStatus) -> None:
        context, install, launch = self.context, self.install, self.install.configured
        if "present" not in context.run(layout.prepare(launch, version.release), "prepare the folder").stdout.text:
            context.log(f"> send version {version} ({version.size} bytes) and check its SHA-256")
            with versions.open_archive(version) as archive:
                path, digest = layout.archive_path(launch), version.sha256
                transfer.upload(
                    context.connector, context.target, archive, path, timeout=TRANSFER_SECONDS, sha256=digest
                )
            unpack = layout.unpack(launch, version.release, compressed=version.is_compressed)
            context.run(unpack, "unpack it", timeout=TRANSFER_SECONDS)
        sharing.link(context, install, version.release, current.release)
        previous = install.previous_version.release if install.previous_version else ""
        try:
            context.run(layout.prune(launch, version.release, current.release, previous), "remove old releases")
        except Failed:
            if context.cancelled.is_set():
                raise
            context.warn(f"Some old releases on {install.node} could not be removed from {launch.folder}/releases.")

    def _start_again(self, current: InstallStatus, environment: Environment) -> None:
        """The release that it has, with the settings of today. It follows the app into another directory."""
        install, folder = self.install, self.install.configured.folder
        if current.release and folder not in ("", install.launch.folder):
            if install.version is None:
                raise Failed(f"Its release {current.release} is no stored version, so it cannot move to {folder}.")
            self._upload(install.version, current)
        else:
            sharing.link(self.context, install, current.release, current.release)
        self._replace(current, current.release, environment, install.version)

    def _replace(self, current: InstallStatus, release: str, environment: Environment, version: Version | None) -> None:
        """Stops it the way it was started, and starts it the way it is configured."""
        context, install = self.context, self.install
        old, new = install.launch, install.configured
        edited = bool(old.differences(new))
        # While the old one still runs: a runner that cannot answer could not be undone either.
        there = probe_install(context.connector, new, context.target) if edited else current
        if there.missing:
            raise Failed(f"There is no container {new.container} on {install.node}.")
        if new.folder:
            content = io.BytesIO(layout.environment_file(new, environment, str(version or "")))
            context.run(layout.stage_environment(new), f"write config version {environment.version}", stdin=content)
        before = PreviousState(
            release=current.release,
            config_version=current.config_version,
            running=current.running,
            healthy=current.healthy,
            should_run=install.should_run,
            version_id=install.version_id,
            previous_version_id=install.previous_version_id,
            started_with=install.started_with,
            new_folder=None if new.folder == old.folder else new.folder,
            release_in_new_folder=there.release,
        )
        context.save(before=asdict(before))
        self._update(should_run=True)
        same_config = not edited and (not new.folder or environment.version == (current.config_version or 0))
        try:
            self._stop_before(new, old, current)
            self._update(started_with=asdict(new))
            if edited and there.running:
                self._stop_app(new)
            if new.folder:
                context.run(layout.switch(new, release), "switch over")
            self._start_app(new)
        finally:
            # There is nothing else to return to, unless it was cut short between the stop and the start.
            if current.running and release == current.release and same_config and not context.cancelled.is_set():
                context.save(before=None)

    def _stop_before(self, successor: Launch, launch: Launch, current: InstallStatus) -> None:
        """What does not run may not even exist, such as a misspelt or removed unit. That must not keep another down."""
        with suppress(*([] if current.running or not successor.differences(launch) else [Failed])):
            self._stop_app(launch)

    def _stop_app(self, launch: Launch) -> None:
        under_lease(self.context.job, installs.mark_changing, self.install)
        self.context.run(runners.controls(launch, self.context.target).stop, "stop it")

    def _another_answers(self, launch: Launch) -> bool:
        return another_program_answers(self.context.connector, launch, self.context.target)

    def _start_app(self, launch: Launch) -> None:
        settle, node = SETTLE_SECONDS, self.install.node
        if not (self.install.alternate_port or self.install.deploy.alternate_port):  # else another copy may run
            sharing.move_while_stopped(self.context, self.install)
        if self._another_answers(launch):
            if health.asks_own_port(launch):
                raise Failed(f"Another program answers on port {launch.port} of {node}, so the app was not started.")
            settle = max(settle, launch.health_timeout)
            self.context.warn(f"On {node} the health check passes without the app, so it was watched for {settle:g} s.")
        try:
            said = self.context.run(runners.controls(launch, self.context.target).start, "start it").stdout.text
            if said.startswith(supervisor.NOT_AT_BOOT):
                self.context.warn(f"{node}: {said}")
            self._await_health(launch, settle)
        except Failure:
            with suppress(Failure):
                log = runners.read_log(self.context.connector, launch, self.context.target, lines=30, timeout=10)
                self.context.log(f"> the end of the app's log\n{log.text}")
            raise

    def _await_health(self, launch: Launch, settle: float) -> None:
        """Healthy means that one and the same process runs, and passes the check, for `settle` seconds."""
        context, node = self.context, self.install.node
        context.log("> wait until it is healthy")
        began = time.monotonic()
        last: InstallStatus | None = None
        settled_at = began
        while True:
            status, now = probe_install(context.connector, launch, context.target), time.monotonic()
            if launch.runner == Runner.PROCESS and not status.running:
                cause = "It crashed, or went into the background: a start command must stay in the foreground."
                raise Failed(f"It ended on {node} right after its start. {cause}")
            crashes.require_no_crash(self.install, status, last)
            if not (status.healthy and last and last.healthy and status.process_id == last.process_id):
                settled_at = now + settle
                problem = status.detail or ("It keeps restarting." if last and last.healthy else "")
                if problem and now - began >= launch.health_timeout:
                    raise Failed(f"It was not healthy on {node} within {launch.health_timeout} s. {problem}")
            if status.healthy and now >= settled_at:
                return
            last = status
            context.cancelled.wait(min(settled_at - now if status.healthy else 0.1 + (now - began) / 10, 2))
