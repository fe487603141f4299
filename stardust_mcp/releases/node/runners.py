"""How each runner starts, stops and finds an app."""

import glob
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from stardust_mcp.protocol.failures import Failure
from stardust_mcp.releases.models import Install, Launch, Runner
from stardust_mcp.releases.node import layout, process
from stardust_mcp.remote import containers, logs, services
from stardust_mcp.remote.connector import Connector
from stardust_mcp.remote.sections import sudo
from stardust_mcp.remote.shell import Script, sh
from stardust_mcp.remote.target import Target

# A unit that waits to be restarted has no main process. One of the type `oneshot` is active without any.
_UNIT_STATUS = """said=$(@status@) || exit
case $said in
  *MainPID=[1-9]*) pid=${said##*MainPID=}; echo "running ${pid%% *}" ;;
  *ActiveState=active* | *ActiveState=reloading* | *Exit=0) echo running ;;
  *ActiveState=* | *Exit=[123] | *Exit=missing) echo stopped ;;
  *) echo 'the state of the unit is unknown' >&2; exit 1 ;;
esac"""
# The code is 1 for an exit, and 2 or 3 for a signal, which is given as a shell would give it.
_UNIT_EXIT_CODE = """said=$(systemctl show --property=ExecMainCode,ExecMainStatus @unit@) || exit
number=$(echo "$said" | sed -n 's/^ExecMainStatus=//p')
case $said in *ExecMainCode=1*) echo "$number" ;; *ExecMainCode=[23]*) echo $((128 + number)) ;; esac"""
_CONTAINER_STATUS = """said=$(@inspect@) || {
  code=$?
  case $(@inspect@ 2>&1) in *[Nn]'o such container'*) echo missing ;; *) exit $code ;; esac
}
case $said in 'running '*) echo "$said" ;; *) echo stopped ;; esac"""
# A stop command may return as soon as it has sent its signal.
_COMMAND_STOP = """runs() { @status@ >/dev/null 2>&1; }
runs || exit 0
@stop@ || exit
tries=@tries@
while runs; do
  [ $((tries -= 1)) -gt 0 ] || { echo 'it still runs after its stop command' >&2; exit 1; }
  sleep 0.2
done"""

LogsOnNode = Callable[[Target], list[tuple[Target, logs.Source]]]  # each log, with the paths that it is confined to


@dataclass(frozen=True)
class Controls:
    start: Script
    stop: Script  # succeeds for an app that is stopped already
    status: Script  # prints `running [PID]` or `stopped`, or neither if it cannot tell. `missing` may come first
    log: logs.Unit | logs.File | logs.Container
    exit_code: Script  # prints that of its last end, if it is known


def controls(launch: Launch, target: Target) -> Controls:
    return _RUNNERS[launch.runner](launch, target)


def read_log(connector: Connector, launch: Launch, target: Target, **options: Any) -> logs.Log:
    """`options` are those of `logs.logs`."""
    confined, source = _log(launch, target)
    log = logs.logs(connector, confined, source, **options)
    lines, room = options.get("lines", 100) - log.lines, options.get("max_bytes", 65536) - log.total_bytes
    if isinstance(source, logs.File) and lines > 0 and room > 0:
        with suppress(Failure):  # it may never have been rotated
            rest = options | {"lines": lines, "max_bytes": room}
            older = logs.logs(connector, confined, logs.File(f"{source.path}.1"), **rest)
            totals = older.lines + log.lines, older.total_bytes + log.total_bytes
            return logs.Log(older.text + log.text, *totals, older.truncated, older.note or log.note)
    return log


def logs_on_node(installs: Iterable[Install]) -> LogsOnNode:
    launches = [(str(install.node_id), install.launch) for install in installs]

    def on(target: Target) -> list[tuple[Target, logs.Source]]:
        found = (_searched_log(launch, target) for node_id, launch in launches if node_id == target.id)
        return list({source: (confined, source) for confined, source in found}.values())  # installs may share a unit

    return on


def _searched_log(launch: Launch, target: Target) -> tuple[Target, logs.Source]:
    """An app with two ports has a log for each."""
    confined, source = _log(launch, target)
    return confined, logs.File(f"{glob.escape(launch.folder)}/port-*/app.log", glob=True) if launch.slot else source


def _log(launch: Launch, target: Target) -> tuple[Target, logs.Source]:
    """The app cannot offer other files by making its log a link."""
    return replace(target, readable_paths=(launch.folder,)), controls(launch, target).log


def _process(launch: Launch, _target: Target) -> Controls:
    log = logs.File(layout.log_path(launch))
    return Controls(process.start(launch), process.stop(launch), process.status(launch), log, process.exit_code(launch))


def _systemd(launch: Launch, target: Target) -> Controls:
    unit = launch.unit
    return Controls(
        services.control_script(target, "start", unit),
        services.control_script(target, "stop", unit),
        sh(_UNIT_STATUS, status=services.status_script([unit], sudo=sudo(target))),
        logs.Unit(unit),
        sh(_UNIT_EXIT_CODE, unit=unit),
    )


def _docker(launch: Launch, target: Target) -> Controls:
    name = launch.container
    inspect = containers.docker(target, "container", "inspect", "--format", "{{.State.Status}} {{.State.Pid}}", name)
    return Controls(
        containers.control_script(target, "start", name),
        containers.control_script(target, "stop", name),
        sh(_CONTAINER_STATUS, inspect=inspect),
        logs.Container(name),
        containers.docker(target, "container", "inspect", "--format", "{{.State.ExitCode}}", name),
    )


def _command(launch: Launch, _target: Target) -> Controls:
    log = layout.log_path(launch)
    start, stop, status = (
        layout.in_release(launch, Script.raw(text))
        for text in (launch.start_command, launch.stop_command, launch.status_command)
    )
    return Controls(
        sh("@start@ >>@log@ 2>&1", start=start, log=log),
        sh(_COMMAND_STOP, status=status, stop=stop, tries=process.GRACE_SECONDS * 5),
        sh("if @status@ >&2; then echo running; else echo stopped; fi", status=status),
        logs.File(log),
        sh(":"),
    )


_RUNNERS: dict[str, Callable[[Launch, Target], Controls]] = {
    Runner.PROCESS: _process,
    Runner.SYSTEMD: _systemd,
    Runner.DOCKER: _docker,
    Runner.COMMAND: _command,
}
