"""A button only collects parameters. The dispatcher does the rest, as for an agent."""

from typing import Any

from django.http import HttpRequest

from stardust_mcp.admin_ui.rights import principal_of
from stardust_mcp.audit.models import Kind
from stardust_mcp.audit.recorder import AuditRecorder
from stardust_mcp.core.addresses import caller_address, public_url
from stardust_mcp.dispatch.dispatcher import Caller, dispatch
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.protocol.tools import SummaryResult


def run_action(request: HttpRequest, name: str, params: dict[str, Any], *, button: str = "") -> dict[str, Any]:
    """The result's data. `button` is a second name by which the audit finds the call."""
    caller = Caller(principal_of(request), public_url(request), repeats_when_approved=False)
    origin = {"tool": button, "caller_ip": caller_address(request), "user_agent": request.headers.get("User-Agent", "")}
    result = dispatch(caller, name, params, recorder=AuditRecorder(caller.principal.actor, Kind.CHANGE, None, **origin))
    if isinstance(result, SummaryResult) and not result.ok:
        raise Failed(result.summary)
    return result.data or {}
