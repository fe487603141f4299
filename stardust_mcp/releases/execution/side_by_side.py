"""Replacing an app that has two ports. The new copy starts beside the old, which serves until that is healthy."""

from dataclasses import asdict

from stardust_mcp.configs.published import Environment
from stardust_mcp.protocol.failures import Failed, Failure
from stardust_mcp.releases.execution.control import InstallControl
from stardust_mcp.releases.execution.previous_state import PreviousState
from stardust_mcp.releases.execution.traffic import Traffic
from stardust_mcp.releases.models import Launch, Runner, Step, Version
from stardust_mcp.releases.node import layout
from stardust_mcp.releases.node.probe import InstallStatus, probe_install


class SideBySide:
    def __init__(self, control: InstallControl) -> None:
        self.control, self.context, self.install = control, control.context, control.install
        self.traffic = Traffic(self.context, self.install)

    def replace(self, current: InstallStatus, release: str, environment: Environment, version: Version | None) -> None:
        context, control, traffic = self.context, self.control, self.traffic
        old, new = self.install.launch, self.install.second_copy
        assert new is not None
        unchanged = not self.install.pending_changes and environment.version == (current.config_version or 0)
        control.stage_environment(new, environment, version)
        control.stage_environment(new.at_top, environment, version)
        context.run(layout.switch(new, release), f"prepare a second copy on port {new.port}")
        self._clear_place(new)
        before = PreviousState.found(self.install, current, second_copy=asdict(new))
        control.save_before(before)

        healthy = control.start_app(new)
        control.record(healthy, should_run=True, started_with=asdict(new), active_port=new.port)
        traffic.resume(new)
        traffic.leave_port(old, new)
        traffic.drain(old)
        control.save_before(before, stop_sent=True)
        control.stop_app(old, f"stop the old copy on port {old.port}")
        context.run(layout.switch(new.at_top, release), "switch current and env over")
        self._resume_if_drained(new)
        if unchanged and release == current.release:
            context.save(before=None)  # there is nothing else to return to

    def undo(self, step: Step) -> None:
        """The same the other way round, from however far `replace` got."""
        before, control, traffic = PreviousState.of(step), self.control, self.traffic
        assert before.started_with and before.second_copy
        old, new = Launch(**before.started_with), Launch(**before.second_copy)
        new_serves = self.install.launch.home == new.home
        release = before.release if old.folder == new.folder else ""
        self.context.run(layout.restore(new.at_top, release), "restore current and env")

        status = self._probe(old)
        if not status.running or (before.stop_sent and new_serves):
            status = self._start_again(old, new, new_serves=new_serves)
        control.record(status, **before.install_fields())
        try:
            traffic.put_back(old)
            if new_serves or self._probe(new).healthy:  # otherwise it has no requests worth waiting for
                traffic.drain(new)
        finally:
            control.stop_app(new, f"stop the new copy on port {new.port}")
        self._resume_if_drained(old)

    def _start_again(self, old: Launch, new: Launch, *, new_serves: bool) -> InstallStatus:
        control = self.control
        control.stop_app(old, f"make sure that the old copy on port {old.port} has ended")
        try:
            return control.start_app(old)
        except Failure:
            if new_serves:
                control.stop_app(old, "stop the old copy, since the new one has to go on serving")
                self._resume_if_drained(new)
            else:
                control.stop_app(new, f"stop the new copy on port {new.port}")
            raise

    def _clear_place(self, new: Launch) -> None:
        if not self._probe(new).running:
            return
        if new.runner != Runner.PROCESS:  # its stop command might stop the copy that serves
            raise Failed(
                f"On {self.install.node} the status command says that the app runs on port {new.port} as well. "
                "With alternate_port, the commands must tell the two copies apart by $PORT."
            )
        self.control.stop_app(new, "stop a copy that an earlier job had to leave there")

    def _resume_if_drained(self, serving: Launch) -> None:
        """A drain command that ignores $PORT has taken out the whole node."""
        if self.install.drained:
            self.traffic.resume(serving)

    def _probe(self, launch: Launch) -> InstallStatus:
        return probe_install(self.context.connector, launch, self.context.target)
