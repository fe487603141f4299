"""Shortage of CPU, memory and I/O, and the OOM kills that come of it."""

import re
from collections import defaultdict

from stardust_mcp.remote.findings.evidence import (
    FULL_PERCENT,
    Evidence,
    Finding,
    NotChecked,
    Results,
    Severity,
    brief,
    duration,
    graded,
    size,
)
from stardust_mcp.remote.shell import sh

# The share of the last minute in which some task waited: from where it is a warning, and from where critical.
_STALLS = {"cpu": ("CPU", 50, 90), "memory": ("memory", 10, 40), "io": ("I/O", 25, 60)}
_HOUR, _DAY = 3600, 86400

# To a user outside its groups, journalctl shows an empty log and succeeds.
_KERNEL_LOG = """if [ -n "$(bounded 2 journalctl -k -q -n 1 --no-pager)" ]; then
  set -- journalctl -k -q --since=-24h -o short-monotonic --no-pager
else
  set -- dmesg
fi
{ bounded 3 "$@" && echo read; } | grep -E 'Killed process [0-9]|^read$' | tail -n 200"""
SECTIONS = {
    "stalls": sh("cd /proc/pressure && grep '^some' cpu memory io; true"),
    "oom_count": sh("sed -n 's/^oom_kill //p' /proc/vmstat"),
    "oom_log": sh(_KERNEL_LOG),
}
_STALL = re.compile(r"(cpu|memory|io):some .*avg60=(\d+\.\d+)", re.ASCII)
_KILL = re.compile(r"\[ *(?P<at>\d+)\.\d+\].*Killed process (?P<pid>\d+) \((?P<name>.*?)\)[ ,]", re.ASCII)


def pressure(evidence: Evidence) -> Results:
    report = evidence.report
    stalls = {row[1]: float(row[2]) for row in map(_STALL.match, evidence.sections.get("stalls", [])) if row}
    culprits = {"cpu": _top(evidence, "cpu", "the most CPU"), "memory": _top(evidence, "mem", "the most memory")}
    for resource, waited in stalls.items():
        label, *limits = _STALLS[resource]
        if severity := graded(waited, *limits):
            waiting = f"There is {label} pressure: tasks waited for it {waited:.0f}% of the last minute."
            yield Finding(severity, waiting + culprits.get(resource, ""))
    if missing := [label for resource, (label, *_) in _STALLS.items() if resource not in stalls]:
        yield NotChecked(f"Pressure on {', '.join(missing)}", "the kernel has no /proc/pressure")
    load, cpus, memory = report["cpu"]["load1"], report["cpu_count"], report["memory"]
    if "cpu" not in stalls and load and cpus and (severity := graded(load / cpus, 2, 8)):
        yield Finding(severity, f"The load is {load:g} on {cpus} CPUs.{culprits['cpu']}")
    if severity := graded(memory["usage_percent"], FULL_PERCENT, 97):
        left = f"Memory is {memory['usage_percent']:.0f}% used, with {size(memory['available_bytes'])} available."
        yield Finding(severity, left + culprits["memory"])


def oom_kills(evidence: Evidence) -> Results:
    log = evidence.sections.get("oom_log", [])
    since_boot = next((int(line) for line in evidence.sections.get("oom_count", []) if line.isdecimal()), None)
    victims: dict[str, list[re.Match[str]]] = defaultdict(list)
    for kill in filter(None, map(_KILL.match, log)):
        if evidence.age(int(kill["at"])) < _DAY:
            victims[kill["name"]].append(kill)
    for name, kills in sorted(victims.items(), key=lambda victim: -int(victim[1][-1]["at"])):
        last, age = kills[-1], evidence.age(int(kills[-1]["at"]))
        cause = "its cgroup's memory limit was reached" if "cgroup" in last[0] else "memory ran out"
        yield Finding(
            Severity.CRITICAL if age < _HOUR else Severity.WARNING,
            f"The OOM killer ended {name} (pid {last['pid']}) {duration(age)} ago, because {cause}."
            + (f" It did so {len(kills)} times in 24 hours." if len(kills) > 1 else ""),
        )
    if since_boot and not victims:
        yield Finding(Severity.INFO, f"OOM kills since boot: {since_boot}.")
    if "read" not in log and since_boot != 0:
        yield NotChecked("Recent OOM kills", "neither journalctl -k nor dmesg shows the login user the kernel's log")


def _top(evidence: Evidence, column: str, what: str) -> str:
    rows = evidence.report[f"top_{column}"]
    return f" {brief(rows[0]['command'], 100)} (pid {rows[0]['pid']}) has used {what}." if rows else ""
