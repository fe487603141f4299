"""Whether a node reaches a port or a URL, stage by stage. The caller decides which destinations are allowed."""

from typing import Any

from stardust_mcp.protocol.failures import Failure
from stardust_mcp.remote.checks import certificates
from stardust_mcp.remote.checks.attempt import Attempt, attempt
from stardust_mcp.remote.checks.destination import Destination
from stardust_mcp.remote.connector import Connector
from stardust_mcp.remote.target import Target

CERTIFICATE_SECONDS = 5


def check_connection(connector: Connector, target: Target, to: Destination, *, timeout: int) -> dict[str, Any]:
    tried = attempt(connector, target, to, seconds=timeout)
    certificate, gaps = None, []
    if "tls" in to.stages and tried.failed_stage not in ("dns", "tcp"):
        try:
            seconds = min(timeout, CERTIFICATE_SECONDS)
            certificate = certificates.fetch(connector, target, to, tried.ip, seconds=seconds).data()
        except Failure as failure:
            gaps.append(f"The certificate: {failure.message}")
    if not to.scheme and not tried.failed_stage:
        gaps.append(f"TLS and HTTP: for those, give a url such as https://{to.address}/.")
    if to.query_left_out:
        gaps.append("The query string: it is never sent.")
    if not tried.times_ms:
        gaps.append(f"The time of each stage: {target.name} has no curl that speaks telnet.")
    return {
        "ok": tried.failed_stage is None,
        "failed_stage": tried.failed_stage,
        "message": _message(to, tried, certificate),
        "status": tried.status,
        "ip": tried.ip,
        "times_ms": {stage: tried.times_ms.get(stage) for stage in to.stages},
        "certificate": certificate,
        "not_checked": gaps,
    }


def _message(to: Destination, tried: Attempt, certificate: dict[str, Any] | None) -> str:
    if tried.failed_stage:
        message = f"{to} failed at {tried.failed_stage}: {tried.cause.rstrip('.')}."
        if certificate and certificate["expired"]:
            message += f" Its certificate expired at {certificate['not_after']}."
        return message
    if tried.status is None:
        return f"{to} accepts connections."
    return f"{to} answered {tried.status}." + (" A redirect is not followed." if tried.status >= 300 else "")
