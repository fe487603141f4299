"""What is wrong with a node, in sentences, and what could not be checked."""

import time
from contextlib import suppress
from typing import Any

from stardust_mcp.protocol.failures import Failure
from stardust_mcp.remote import sections
from stardust_mcp.remote.connector import Completed, Connector
from stardust_mcp.remote.findings import clock, disks, open_files, pressure, restarts
from stardust_mcp.remote.findings.evidence import Evidence, Finding, NotChecked, worst_first
from stardust_mcp.remote.processes import Process
from stardust_mcp.remote.shell import sh
from stardust_mcp.remote.target import Target

MAX_PER_CHECK = 5

_CHECKS = (
    disks.full_disks,
    open_files.deleted_files,
    pressure.oom_kills,
    pressure.pressure,
    restarts.restart_loops,
    restarts.failed_units,
    open_files.descriptor_limits,
    clock.drift,
)


def examine(
    connector: Connector,
    target: Target,
    report: dict[str, Any],
    file_systems: list[dict[str, Any]],
    processes: list[Process],
    *,
    timeout: float,
) -> dict[str, Any]:
    """`findings` and `not_checked`. If time runs out, what was read until then still counts."""
    scripts = clock.BEFORE | open_files.SECTIONS | pressure.SECTIONS | restarts.sections(target) | clock.AFTER
    marked = {name: sh("(@script@\n) && echo ok", script=script) for name, script in scripts.items()}
    moments = [time.time()]
    script, done = sections.compose(marked), Completed()
    with suppress(Failure):  # the readings of the diagnosis are worth having without these
        done = connector.run(
            target, script, timeout=timeout, max_bytes=1 << 20, on_start=lambda: moments.append(time.time())
        )
    found = sections.split(done.stdout.text)
    complete = {name: lines for name in scripts if (lines := sections.answered(found, name)) is not None}
    evidence = Evidence(report, file_systems, processes, complete, began=moments[-1], ended=time.time())
    return judge(evidence, cut_short=not done.ok)


def judge(evidence: Evidence, *, cut_short: bool = False) -> dict[str, Any]:
    findings: list[Finding] = []
    gaps: list[NotChecked] = []
    for check in _CHECKS:
        results = list(check(evidence))
        gaps += [each for each in results if isinstance(each, NotChecked)]
        found = worst_first([each for each in results if isinstance(each, Finding)])
        if (more := len(found) - MAX_PER_CHECK) > 0:
            last = found[MAX_PER_CHECK - 1]
            found[MAX_PER_CHECK - 1 :] = [Finding(last.severity, f"{last.summary} Left out: {more} more like this.")]
        findings += found
    return {
        "findings": [{"severity": each.severity.value, "summary": each.summary} for each in worst_first(findings)],
        "not_checked": [f"{gap.what}: {'the checks were cut short, or ' * cut_short}{gap.why}." for gap in gaps],
    }
