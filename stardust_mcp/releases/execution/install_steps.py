"""The steps that change an install. After each, whatever its outcome, the install is probed and its row updated."""

from stardust_mcp.configs.published import Environment
from stardust_mcp.jobs.context import NothingToDo, StepContext, under_lease
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.releases import installs
from stardust_mcp.releases.execution import crashes, release_command, sharing
from stardust_mcp.releases.execution.control import InstallControl
from stardust_mcp.releases.execution.in_place import InPlace
from stardust_mcp.releases.execution.previous_state import PreviousState
from stardust_mcp.releases.execution.side_by_side import SideBySide
from stardust_mcp.releases.execution.traffic import Traffic
from stardust_mcp.releases.models import Install, Runner, Step, Version
from stardust_mcp.releases.node import health
from stardust_mcp.releases.node.probe import InstallStatus

# The same process must stay healthy this long. Otherwise one that crashes soon after each start would pass.
SETTLE_SECONDS = 2.0


class InstallSteps:
    def __init__(self, context: StepContext, install: Install) -> None:
        self.context, self.install = context, install
        self.control = InstallControl(context, install, SETTLE_SECONDS)

    def release(self, version: Version, environment: Environment) -> str:
        return release_command.run(self.control, version, environment)

    def deploy(self, version: Version, environment: Environment) -> str:
        with self.control.probing() as current:
            self.control.upload(version, current)
            was_stopped = self.install.should_run is False and not current.running
            self._strategy(current).replace(current, version.release, environment, version)
            crashes.require_steady_canary(self.context, self.install)
            if was_stopped:
                self.context.warn(f"It had been stopped on purpose on {self.install.node}, and was started.")
        return f"Version {version} is healthy{self._on_port}."

    def restart(self, environment: Environment) -> str:
        with self.control.probing() as current:
            self._require_installed()
            self._start_again(current, environment)
        return f"Restarted, and healthy{self._on_port}."

    def start(self, environment: Environment) -> str:
        control, install = self.control, self.install
        with control.probing() as current:
            self._require_installed()
            self._note_for_revert(current)
            if current.running:
                control.update(should_run=True)
                control.await_health(install.launch, SETTLE_SECONDS)
                if install.drained:
                    Traffic(self.context, install).resume(install.launch)
                if edits := ", ".join(install.pending_changes):
                    self.context.warn(f"On {install.node} it keeps its old {edits} until it is restarted.")
            else:
                self._start_again(current, environment)
                self.context.save(before=None)  # it stays up, whatever becomes of the other nodes
        return "It was running already." if current.running else "Started, and healthy."

    def stop(self) -> str:
        control, install = self.control, self.install
        with control.probing() as current:
            self._require_installed()
            self._note_for_revert(current)
            control.update(should_run=False)
            launch = install.launch
            under_lease(self.context.job, installs.mark_changing, install)
            control.stop_app(launch)
            if (other := install.second_copy) and other.runner == Runner.PROCESS:  # a failed rollback may leave one
                control.stop_app(other, f"make sure that no copy runs on port {other.port}")
            sharing.move_while_stopped(self.context, install)
        if install.state in (Install.State.HEALTHY, Install.State.UNHEALTHY):
            raise Failed(f"It still runs on {install.node} after it was told to stop.")
        if health.asks_own_port(launch) and control.another_answers(launch):
            self.context.warn(f"Something still answers on port {launch.port} of {install.node}.")
        return "Stopped." if current.running else "It was stopped already."

    def undo(self, step: Step) -> str:
        before, install = PreviousState.of(step), self.install
        with self.control.probing() as current:
            if before.second_copy:
                SideBySide(self.control).undo(step)
            else:
                InPlace(self.control).undo(step, current)
        if not before.running:
            return "It is stopped, as it was before."
        what = f"version {install.version}" if install.version else "what it ran before"
        return f"Back on {what}, and {install.get_state_display()}{self._on_port}."

    @property
    def _on_port(self) -> str:
        return f" on port {self.install.launch.port}" if self.install.second_copy else ""

    def _strategy(self, current: InstallStatus) -> InPlace | SideBySide:
        return SideBySide(self.control) if current.running and self.install.second_copy else InPlace(self.control)

    def _note_for_revert(self, current: InstallStatus) -> None:
        self.context.save(result={"was_running": current.running, "version_id": self.install.version_id})

    def _require_installed(self) -> None:
        if self.install.state == Install.State.EMPTY:
            raise NothingToDo("No version is installed there.")

    def _start_again(self, current: InstallStatus, environment: Environment) -> None:
        """The release that it has, with the settings of today. It follows the app into another directory."""
        install, folder = self.install, self.install.configured.folder
        if current.release and folder not in ("", install.launch.folder):
            if install.version is None:
                raise Failed(f"Its release {current.release} is no stored version, so it cannot move to {folder}.")
            self.control.upload(install.version, current)
        else:
            sharing.link(self.context, install, current.release, current.release)
        self._strategy(current).replace(current, current.release, environment, install.version)
