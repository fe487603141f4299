"""remote_status: what the probes know."""

import time
from collections.abc import Sequence

from stardust_mcp.protocol.tools import SummaryResult
from stardust_mcp.remote.state import Status, TargetState
from stardust_mcp.remote.tools.call import Call


def run(call: Call) -> SummaryResult:
    targets = [call.named] if call.named else call.fleet.targets()
    states = call.fleet.states(targets, refresh=call.arguments["refresh"])
    now = round(time.time() * 1000)
    rows = [state.data(now) for state in states]
    counts = totals(states)
    summary = describe(counts)
    if ages := [row["staleMs"] for row in rows if row["staleMs"] is not None]:
        summary += f"; the oldest figures are {max(ages) // 1000} s old"
    if call.fleet.config_errors:
        summary += "; see configErrors"
    return SummaryResult(
        True,
        summary,
        {
            "totals": counts,
            "generatedAt": now,
            "targets": rows,
            "errors": [{"target": state.target.id, "error": state.error} for state in states if state.error],
            "configErrors": list(call.fleet.config_errors),
        },
    )


def totals(states: Sequence[TargetState]) -> dict[str, int]:
    online = [state for state in states if state.status == Status.ONLINE]
    return {
        "targets": len(states),
        **{status.value: sum(state.status == status for state in states) for status in Status},
        "dockerRunning": sum(map(_running_containers, online)),
    }


def describe(counts: dict[str, int]) -> str:
    found = ", ".join(f"{counts[status]} {status}" for status in Status if counts[status])
    return f"{counts['targets']} target{'s' * (counts['targets'] != 1)}" + (f": {found}" if found else "")


def _running_containers(state: TargetState) -> int:
    match state.metrics:  # they may come from a state file that another program wrote
        case {"docker": {"running": int(running)}}:
            return running
        case _:
            return 0
