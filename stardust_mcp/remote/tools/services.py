"""remote_services: system services."""

from dataclasses import asdict

from stardust_mcp.protocol.tools import SummaryResult
from stardust_mcp.remote import services
from stardust_mcp.remote.tools.call import Call

_USUAL = ("ssh", "sshd", "docker", "cron", "nginx")


def run(call: Call) -> SummaryResult:
    if call.operation == "status":
        return _status(call)
    name = call.need("service")
    output = services.control(call.connector, call.target, call.operation, name, timeout=call.timeout)
    return SummaryResult(
        True,
        f"{call.target.name}: {call.operation} of {name} succeeded",
        {"service": name, "action": call.operation, "output": output},
    )


def _status(call: Call) -> SummaryResult:
    named = [*call.arguments.get("services", []), *filter(None, [call.arguments.get("service")])]
    names = list(dict.fromkeys(named or call.target.services or _USUAL))
    report, cause = services.status(call.connector, call.target, names, timeout=call.timeout)
    active = sum(service.active == "active" for service in report.services)
    summary = f"{call.target.name}: {active} of {len(names)} services active"
    if unknown := sum(service.active == "unknown" for service in report.services):
        summary += f", {unknown} unknown. {cause}"
    return SummaryResult(True, summary.strip(), asdict(report))
