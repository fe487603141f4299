"""Replacing an app on its one port. The node serves nothing between the stop and the start."""

from contextlib import suppress
from dataclasses import asdict, replace

from stardust_mcp.configs.published import Environment
from stardust_mcp.jobs.context import NothingToDo, under_lease
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.releases import installs
from stardust_mcp.releases.execution import sharing
from stardust_mcp.releases.execution.control import InstallControl
from stardust_mcp.releases.execution.previous_state import PreviousState
from stardust_mcp.releases.execution.traffic import Traffic
from stardust_mcp.releases.models import Launch, Step, Version
from stardust_mcp.releases.node import layout
from stardust_mcp.releases.node.probe import InstallStatus, probe_install


class InPlace:
    def __init__(self, control: InstallControl) -> None:
        self.control, self.context, self.install = control, control.context, control.install
        self.traffic = Traffic(self.context, self.install)

    def replace(self, current: InstallStatus, release: str, environment: Environment, version: Version | None) -> None:
        """Stops it the way it was started, and starts it the way it is configured."""
        context, control, install = self.context, self.control, self.install
        old, new = install.launch, install.configured
        edited = bool(old.differences(new))
        # While the old one still runs: a runner that cannot answer could not be undone either.
        there = probe_install(context.connector, new, context.target) if edited else current
        if there.missing:
            raise Failed(f"There is no container {new.container} on {install.node}.")
        for place in _places(new):
            control.stage_environment(place, environment, version)
        moves_to = {} if new.home == old.home else {"new_folder": new.folder, "new_slot": new.slot}
        before = PreviousState.found(install, current, release_in_new_folder=there.release, **moves_to)
        control.save_before(before)
        control.update(should_run=True)

        if current.running:
            self.traffic.take_out(old)
        control.save_before(before, stop_sent=True)
        same_config = not edited and (not new.folder or environment.version == (current.config_version or 0))
        try:
            self._stop_before(new, old, current)
            control.update(started_with=asdict(new), active_port=new.port if new.slot else None)
            if edited and there.running:
                control.stop_app(new)
            sharing.move_while_stopped(context, install)
            for place in _places(new):
                context.run(layout.switch(place, release), "switch over")
            control.record(control.start_app(new))
            self.traffic.put_back(new)
        finally:
            # There is nothing else to return to, unless it was cut short between the stop and the start.
            if current.running and release == current.release and same_config and not context.cancelled.is_set():
                context.save(before=None)

    def undo(self, step: Step, current: InstallStatus) -> None:
        before, control, launch = PreviousState.of(step), self.control, self.install.launch
        old = Launch(**before.started_with) if before.started_with else launch
        no_stop_under_way = step.status == Step.Status.FAILED or not before.stop_sent
        if no_stop_under_way and before.matches(current) and not old.differences(launch):
            control.update(**before.install_fields())
            if before.running:
                self.traffic.put_back(old)
            raise NothingToDo("The node is as it was.")

        if current.running:
            self.traffic.take_out(launch)
        self._stop_before(old, launch, current)
        sharing.move_while_stopped(self.context, self.install)  # in case that was cut short
        changed, release = old, before.release
        if before.new_folder is not None:
            changed = replace(old, folder=before.new_folder, slot=before.new_slot)
            release = before.release_in_new_folder
        for place in _places(changed):
            self.context.run(layout.restore(place, release), "restore the release and the environment")
        control.update(**before.install_fields())
        if before.running:
            control.record(control.start_app(old))
            self.traffic.put_back(old)

    def _stop_before(self, successor: Launch, launch: Launch, current: InstallStatus) -> None:
        """What does not run may not even exist, such as a misspelt or removed unit. That must not keep another down."""
        under_lease(self.context.job, installs.mark_changing, self.install)
        with suppress(*([] if current.running or not successor.differences(launch) else [Failed])):
            self.control.stop_app(launch)


def _places(launch: Launch) -> list[Launch]:
    """Wherever it has a `current` and an `env`."""
    return [launch, launch.at_top] if launch.slot else [launch] if launch.folder else []
