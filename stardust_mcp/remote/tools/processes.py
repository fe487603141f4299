"""remote_processes: list and kill."""

from stardust_mcp.protocol.failures import InvalidParams
from stardust_mcp.protocol.tools import SummaryResult
from stardust_mcp.remote import processes
from stardust_mcp.remote.tools.call import Call


def run(call: Call) -> SummaryResult:
    return _list(call) if call.operation == "list" else _kill(call)


def _list(call: Call) -> SummaryResult:
    sort = call.arguments["sort"]
    found = processes.top(
        call.connector,
        call.target,
        sort=sort,
        limit=call.arguments["limit"],
        containing=call.arguments.get("filter", ""),
        timeout=call.timeout,
    )
    return SummaryResult(
        True,
        f"{call.target.name}: the top {len(found)} processes by {sort}",
        {"sort": sort, "processes": [process.data() for process in found]},
    )


def _kill(call: Call) -> SummaryResult:
    pid = processes.require_killable(int(call.need("pid")))
    signal = processes.signal_name(call.arguments["signal"])
    if not call.arguments["confirm"]:
        raise InvalidParams(f"kill needs confirm: true. Check first that {pid} is the right process.", field="confirm")
    process = processes.kill(call.connector, call.target, pid, signal, timeout=call.timeout)
    state = "has ended" if process.ended else "is still running"
    return SummaryResult(
        True,
        f"{call.target.name}: sent {signal} to process {pid}, which {state}",
        {"pid": pid, "signal": signal, "killed": process.ended, "identity": process.identity},
    )
