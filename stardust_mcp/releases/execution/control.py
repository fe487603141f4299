"""The single things that a step does to an install: probe, upload, stop, start, and wait for health."""

import io
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from typing import Any

from stardust_mcp.configs.published import Environment
from stardust_mcp.jobs.context import StepContext, under_lease
from stardust_mcp.protocol.failures import Failed, Failure
from stardust_mcp.releases import installs, versions
from stardust_mcp.releases.execution import crashes, sharing
from stardust_mcp.releases.execution.previous_state import PreviousState
from stardust_mcp.releases.models import Install, Launch, Runner, Version
from stardust_mcp.releases.node import health, layout, runners, supervisor
from stardust_mcp.releases.node.health import Unhealthy
from stardust_mcp.releases.node.probe import InstallStatus, another_program_answers, probe_install
from stardust_mcp.remote import transfer

TRANSFER_SECONDS = 3600


class InstallControl:
    def __init__(self, context: StepContext, install: Install, settle_seconds: float) -> None:
        self.context, self.install, self.settle_seconds = context, install, settle_seconds

    @contextmanager
    def probing(self) -> Iterator[InstallStatus]:
        current = self.probe()
        if isinstance(current, str):
            raise Failed(current)
        try:
            yield current
        finally:
            self.probe()

    def probe(self) -> InstallStatus | str:
        launch, finding = self.install.launch, installs.try_probe(self.install)
        under_lease(self.context.job, installs.record, self.install, finding)
        # Once it has stopped for good, what counts is the place that is configured now.
        return finding if launch == self.install.launch else self.probe()

    def update(self, **changes: object) -> None:
        under_lease(self.context.job, installs.update, self.install, **changes)

    def record(self, status: InstallStatus, **changes: object) -> None:
        """In one transaction, so that the catalog goes straight from the old address to the new."""

        def write() -> None:
            installs.update(self.install, **changes)
            installs.record(self.install, status)

        under_lease(self.context.job, write)

    def save_before(self, before: PreviousState, **changes: Any) -> None:
        self.context.save(before=asdict(replace(before, **changes)))

    def upload(self, version: Version, current: InstallStatus) -> None:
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

    def stage_environment(self, launch: Launch, environment: Environment, version: Version | None) -> None:
        content = layout.environment_file(launch, environment, str(version or ""))
        description = f"write config version {environment.version}" + (f" in {launch.slot}/" if launch.slot else "")
        self.context.run(layout.stage_environment(launch), description, stdin=io.BytesIO(content))

    def stop_app(self, launch: Launch, description: str = "stop it") -> None:
        self.context.run(runners.controls(launch, self.context.target).stop, description)

    def another_answers(self, launch: Launch) -> bool:
        return another_program_answers(self.context.connector, launch, self.context.target)

    def start_app(self, launch: Launch) -> InstallStatus:
        settle, node = self.settle_seconds, self.install.node
        if self.another_answers(launch):
            if health.asks_own_port(launch):
                raise Failed(f"Another program answers on port {launch.port} of {node}, so the app was not started.")
            settle = max(settle, launch.health_timeout)
            self.context.warn(f"On {node} the health check passes without the app, so it was watched for {settle:g} s.")
        try:
            said = self.context.run(runners.controls(launch, self.context.target).start, "start it").stdout.text
            if said.startswith(supervisor.NOT_AT_BOOT):
                self.context.warn(f"{node}: {said}")
            return self.await_health(launch, settle)
        except Failure:
            with suppress(Failure):
                log = runners.read_log(self.context.connector, launch, self.context.target, lines=30, timeout=10)
                self.context.log(f"> the end of the app's log\n{log.text}")
            raise

    def await_health(self, launch: Launch, settle: float) -> InstallStatus:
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
                raise Unhealthy(f"It ended on {node} right after its start. {cause}")
            crashes.require_no_crash(self.install, status, last)
            if not (status.healthy and last and last.healthy and status.process_id == last.process_id):
                settled_at = now + settle
                problem = status.detail or ("It keeps restarting." if last and last.healthy else "")
                if problem and now - began >= launch.health_timeout:
                    raise Unhealthy(f"It was not healthy on {node} within {launch.health_timeout} s. {problem}")
            if status.healthy and now >= settled_at:
                return status
            last = status
            context.cancelled.wait(min(settled_at - now if status.healthy else 0.1 + (now - began) / 10, 2))
