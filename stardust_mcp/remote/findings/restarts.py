"""Units and containers that keep restarting, or have failed."""

from stardust_mcp.remote.findings.evidence import Evidence, Finding, NotChecked, Results, Severity, brief, duration
from stardust_mcp.remote.sections import number
from stardust_mcp.remote.shell import Script, sh
from stardust_mcp.remote.target import Target

_MANY_RESTARTS = 3
_RECENT_SECONDS = 600

# A crash loop looks active most of the time, so the count of restarts tells more than the state.
_UNITS = """units=$(bounded 3 systemctl show --property=Id,NRestarts,SubState,ExecMainStartTimestampMonotonic \
'*.service') || exit
printf '%s\\n' "$units" | awk 'BEGIN { RS = "" } !/NRestarts=0/ { $1 = $1; print }'"""
# SIGTERM rather than `bounded`, since sudo passes that on.
_CONTAINERS = """command -v docker >/dev/null || exit 0
limit=$(command -v timeout >/dev/null && echo timeout 3)
for prefix in '' @fallback@; do
  $limit $prefix docker ps --all --format '{{.State}} {{.Names}}' && exit
done"""


def sections(target: Target) -> dict[str, Script]:
    return {"units": sh(_UNITS), "containers": sh(_CONTAINERS, fallback=["sudo -n"] if target.sudo else [])}


def restart_loops(evidence: Evidence) -> Results:
    units = [dict(pair.partition("=")[::2] for pair in line.split()) for line in evidence.sections.get("units", [])]
    if "units" not in evidence.sections:
        yield NotChecked("Restart loops and failures of units", "systemd is not running, or did not answer")
    elif any("Id" in unit and "NRestarts" not in unit for unit in units):
        yield NotChecked("Restart loops of units", "this systemd is too old to count restarts")
    for unit in units:
        restarts = int(number(unit.get("NRestarts", "")) or 0)
        age = evidence.age((number(unit.get("ExecMainStartTimestampMonotonic", "")) or 0) / 1e6)
        if restarts >= _MANY_RESTARTS and (age < _RECENT_SECONDS or unit.get("SubState") == "auto-restart"):
            yield Finding(
                Severity.CRITICAL,
                f"The unit {unit.get('Id')} is in a restart loop: systemd has restarted it {restarts} times, "
                f"last {duration(age)} ago{', and has given up' * (unit.get('SubState') == 'failed')}.",
            )
    if "containers" not in evidence.sections:
        yield NotChecked("Restart loops of containers", "docker did not answer the login user")
    for state, _, name in (line.partition(" ") for line in evidence.sections.get("containers", [])):
        if state == "restarting":
            yield Finding(Severity.CRITICAL, f"The container {name} is in a restart loop.")


def failed_units(evidence: Evidence) -> Results:
    if failed := evidence.report["failed_units"]:
        yield Finding(Severity.WARNING, f"Failed units: {brief(', '.join(failed), 300)}.")
