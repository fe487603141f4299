"""The steps that change an install. Whatever becomes of one, the install's row ends up as its node is."""

import io
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass

from stardust_mcp.configs.published import Environment
from stardust_mcp.protocol.failures import Failed, Failure
from stardust_mcp.releases import installs, versions
from stardust_mcp.releases.execution.bench import Bench, holding
from stardust_mcp.releases.models import Install, Runner, Step, Version
from stardust_mcp.releases.node import layout, runners
from stardust_mcp.releases.node.sighting import Sighting, look
from stardust_mcp.remote import transfer

TRANSFER_SECONDS = 3600
# An app must stay well this long, or a process that is about to die of a taken port would pass on a stranger's answer.
SETTLE_SECONDS = 0.5
SETTLE_SECONDS_UNCHECKED = 2.0


class NothingToDo(Exception):
    """The step is skipped, for the reason given."""


@dataclass(frozen=True, kw_only=True)
class Before:
    """`Step.before`. The environment, which holds secrets, is kept on the node instead."""

    release: str
    config_version: int | None
    running: bool
    healthy: bool
    should_run: bool | None
    version_id: int | None
    previous_version_id: int | None

    def is_as(self, sighting: Sighting) -> bool:
        return all(
            getattr(self, name) == getattr(sighting, name)
            for name in ("release", "config_version", "running", "healthy")
        )


class Change:
    def __init__(self, bench: Bench, install: Install) -> None:
        self.bench, self.install = bench, install
        self.controls = runners.controls(install, bench.target)

    def deploy(self, version: Version, environment: Environment) -> str:
        with self._watching() as present:
            self._deliver(version, present)
            self._replace(present, version.release, version.name, environment)
        return f"Version {version} is healthy."

    def restart(self, environment: Environment) -> str:
        with self._watching() as present:
            self._require_installed()
            self._replace(present, present.release, str(self.install.version or ""), environment)
        return "Restarted, and healthy."

    def start(self, environment: Environment) -> str:
        with self._watching() as present:
            self._require_installed()
            if present.running:
                self._update(should_run=True)
                self._await_health()
            else:
                self._replace(present, present.release, str(self.install.version or ""), environment)
                self.bench.save(before=None)  # it stays up, whatever becomes of the other nodes
        return "It was running already." if present.running else "Started, and healthy."

    def stop(self) -> str:
        with self._watching() as present:
            self._require_installed()
            self._update(should_run=False)
            self._take_down()
        if self.install.state in (Install.State.HEALTHY, Install.State.UNHEALTHY):
            raise Failed(f"It still runs on {self.install.node} after it was told to stop.")
        return "Stopped." if present.running else "It was stopped already."

    def undo(self, step: Step) -> str:
        before, bench, install = Before(**step.before), self.bench, self.install
        with self._watching() as present:
            if step.status == Step.Status.FAILED and before.is_as(present):
                self._update(should_run=before.should_run)
                raise NothingToDo("The node is as it was.")
            self._take_down()
            if install.folder:
                bench.run(layout.restore(install, before.release), "restore the release and the environment")
            previous = Version.objects.filter(pk=before.previous_version_id or 0).first()
            self._update(should_run=before.should_run, version=bench.step.version, previous_version=previous)
            if not before.running:
                return "It is stopped, as it was before."
            self._launch()
        return f"Back on {f'version {install.version}' if install.version else 'what it ran before'}, and healthy."

    @contextmanager
    def _watching(self) -> Iterator[Sighting]:
        present = installs.examine(self.install)
        self._record(present)
        if isinstance(present, str):
            raise Failed(present)
        try:
            yield present
        finally:
            self._record(installs.examine(self.install))

    def _record(self, finding: Sighting | str) -> None:
        with holding(self.bench.job):
            installs.record(self.install, finding)

    def _update(self, **changes: object) -> None:
        with holding(self.bench.job):
            installs.update(self.install, **changes)

    def _require_installed(self) -> None:
        if self.install.state == Install.State.EMPTY:
            raise NothingToDo("No version is installed there.")

    def _deliver(self, version: Version, present: Sighting) -> None:
        bench, install = self.bench, self.install
        if "present" not in bench.run(layout.make_room(install, version.release), "prepare the folder").stdout.text:
            bench.note(f"> send version {version} ({version.size} bytes) and check its SHA-256")
            with versions.open_archive(version) as archive:
                path, digest = layout.archive_path(install), version.sha256
                transfer.upload(bench.connector, bench.target, archive, path, timeout=TRANSFER_SECONDS, sha256=digest)
            unpack = layout.unpack(install, version.release, compressed=version.is_compressed)
            bench.run(unpack, "unpack it", timeout=TRANSFER_SECONDS)
        previous = install.previous_version.release if install.previous_version else ""
        bench.run(layout.prune(install, version.release, present.release, previous), "remove old releases")

    def _replace(self, present: Sighting, release: str, version: str, environment: Environment) -> None:
        bench, install = self.bench, self.install
        if install.folder:
            content = io.BytesIO(layout.environment_file(install, environment, version))
            bench.run(layout.stage_environment(install), f"write config version {environment.version}", stdin=content)
        before = Before(
            release=present.release,
            config_version=present.config_version,
            running=present.running,
            healthy=present.healthy,
            should_run=install.should_run,
            version_id=install.version_id,
            previous_version_id=install.previous_version_id,
        )
        bench.save(before=asdict(before))
        self._update(should_run=True)
        same_config = not install.folder or environment.version == (present.config_version or 0)
        try:
            self._take_down()
            if install.folder:
                bench.run(layout.switch(install, release), "switch over")
            self._launch()
        finally:
            # There is nothing else to return to, unless it was cut short between the stop and the start.
            if present.running and release == present.release and same_config and not bench.halt.is_set():
                bench.save(before=None)

    def _take_down(self) -> None:
        with holding(self.bench.job):
            installs.set_aside(self.install)
        self.bench.run(self.controls.stop, "stop it")

    def _launch(self) -> None:
        try:
            self.bench.run(self.controls.start, "start it")
            self._await_health()
        except Failure:
            with suppress(Failure):
                log = runners.read_log(self.bench.connector, self.install, self.bench.target, lines=30, timeout=10)
                self.bench.note(f"> the end of the app's log\n{log.text}")
            raise

    def _await_health(self) -> None:
        bench, deploy = self.bench, self.install.deploy
        bench.note("> wait until it is healthy")
        settle = SETTLE_SECONDS if deploy.health_check else SETTLE_SECONDS_UNCHECKED
        began, well_since = time.monotonic(), None
        while True:
            sighting, now = look(bench.connector, self.install, bench.target), time.monotonic()
            well_since = (well_since or now) if sighting.healthy else None
            if well_since and now - well_since >= settle:
                return
            if deploy.runner == Runner.PROCESS and not sighting.running:
                raise Failed(f"It ended on {bench.target.name} right after its start.")
            if not well_since and now - began >= deploy.health_timeout:
                raise Failed(
                    f"It was not healthy on {bench.target.name} within {deploy.health_timeout} s. {sighting.detail}"
                )
            bench.halt.wait(settle if well_since else min(0.1 + (now - began) / 10, 2))
