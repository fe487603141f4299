"""remote_docker: containers and their logs."""

from dataclasses import asdict

from stardust_mcp.protocol.failures import Failed
from stardust_mcp.protocol.tools import SummaryResult
from stardust_mcp.remote import containers, logs
from stardust_mcp.remote.tools.call import Call
from stardust_mcp.remote.unreachable import Unreachable


def run(call: Call) -> SummaryResult:
    if call.operation == "ps":
        return _ps(call)
    name = call.need("container")
    if call.operation == "logs":
        return _logs(call, name)
    grace = call.arguments.get("timeoutSec")
    output = containers.control(call.connector, call.target, call.operation, name, grace=grace, timeout=call.timeout)
    return SummaryResult(
        True,
        f"{call.target.name}: docker {call.operation} {name} succeeded",
        {"container": name, "action": call.operation, "output": output},
    )


def _ps(call: Call) -> SummaryResult:
    try:
        found = containers.list_containers(
            call.connector, call.target, stopped=call.arguments["all"], timeout=call.timeout
        )
    except Unreachable:
        raise
    except Failed as failure:
        return SummaryResult(False, failure.message, {"available": False, "containers": []})
    running = sum(container.state == "running" for container in found)
    return SummaryResult(
        True,
        f"{call.target.name}: {running} of {len(found)} containers running",
        {"available": True, "containers": [asdict(container) for container in found]},
    )


def _logs(call: Call, name: str) -> SummaryResult:
    log = logs.logs(
        call.connector,
        call.target,
        logs.Container(name),
        lines=call.arguments["lines"],
        since=call.arguments.get("since", ""),
        grep=call.arguments.get("grep", ""),
        max_bytes=call.arguments["maxBytes"],
        timeout=call.timeout,
    )
    return SummaryResult(
        True,
        f"{call.target.name}: {log.lines} log lines of {name}. {log.note}".strip(),
        {
            "container": name,
            "lines": log.lines,
            "output": log.text,
            "truncated": log.truncated,
            "totalBytes": log.total_bytes,
        },
    )
