"""Probes an install on its node: which release is current, whether it runs, and whether it is healthy."""

from dataclasses import dataclass

from stardust_mcp.protocol.failures import Failed
from stardust_mcp.releases.models import Launch, Runner
from stardust_mcp.releases.node import app_log, health, layout, runners
from stardust_mcp.remote.connector import Connector
from stardust_mcp.remote.output import Capture, decode
from stardust_mcp.remote.shell import sh
from stardust_mcp.remote.target import Target

CHECK_SECONDS = 10  # beyond the time to connect

_PROBE = """@rotate@
@facts@
status=$(@status@) || exit
echo "$status"
case $status in *restarting*) ;; running*) (@health@) >&2 && echo healthy ;; esac"""


@dataclass(frozen=True, kw_only=True)
class InstallStatus:
    release: str
    config_version: int | None
    running: bool
    healthy: bool
    missing: bool  # its container does not exist
    process_id: int | None
    restarting: bool = False  # it has ended, and its supervisor runs. That counts as running
    crashes: int = 0  # in a row, as its supervisor counts them
    detail: str  # why it is not healthy


def probe_install(connector: Connector, launch: Launch, target: Target) -> InstallStatus:
    """Raises a Failure if the node, or the runner on it, cannot tell."""
    status = runners.controls(launch, target).status
    owns_log = launch.runner in (Runner.PROCESS, Runner.COMMAND) and launch.folder and target.allow_mutations
    rotate = app_log.rotate_if_large(launch) if owns_log else sh("")
    script = sh(_PROBE, rotate=rotate, facts=layout.facts(launch), status=status, health=health.check(launch))
    printed = Capture(0)  # our own lines, which masking must not alter
    timeout = connector.options.connect_timeout + CHECK_SECONDS
    done = connector.run(target, script, timeout=timeout, stdout=printed, max_bytes=500, keep="tail")
    found = dict(line.partition(" ")[::2] for line in decode(printed.data).splitlines())
    if done.cancelled or done.lost or not found.keys() & {"running", "stopped"}:
        done.check(f"check the app on {target.name}")
        raise Failed(f"Could not check the app on {target.name}: the runner gave no answer.")
    said = "it timed out" if done.timed_out else done.stderr.text.strip() or f"exit code {done.exit_code}"
    problem = f"The health check failed: {said.rstrip('.')}." if "running" in found else "It is not running."
    if "restarting" in found:
        problem = "It waits to be started again."
    if "missing" in found:
        problem = f"There is no container {launch.container}."
    return InstallStatus(
        release=found.get("release", ""),
        config_version=_number(found.get("config", "")),
        running="running" in found,
        healthy="healthy" in found,
        missing="missing" in found,
        process_id=_number(found.get("running", "")),
        restarting="restarting" in found,
        crashes=_number(found.get("crashes", "")) or 0,
        detail="" if "healthy" in found else problem,
    )


def another_program_answers(connector: Connector, launch: Launch, target: Target) -> bool:
    """Whether the health URL passes although the app is stopped. The status comes last: a request may start a unit."""
    if not health.url(launch):
        return False
    status, printed = runners.controls(launch, target).status, Capture(0)
    script = sh("(@check@) >/dev/null && (@status@)", check=health.check(launch), status=status)
    connector.run(target, script, timeout=connector.options.connect_timeout + CHECK_SECONDS, stdout=printed)
    return "stopped" in decode(printed.data).split()


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 10 else None
