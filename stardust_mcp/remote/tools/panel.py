"""remote_panel: where the panel is."""

from stardust_mcp.protocol.failures import Failed
from stardust_mcp.protocol.tools import SummaryResult
from stardust_mcp.remote.tools.call import Call
from stardust_mcp.remote.tools.status import describe, totals


def run(call: Call) -> SummaryResult:
    if call.arguments["action"] == "open":
        raise Failed(
            "no panel launcher is available in this context "
            '(the MCP server only reports the state file; use action: "status")'
        )
    fleet = call.fleet
    counts = totals(fleet.states([call.named] if call.named else fleet.targets(), refresh=False))
    data = {"stateFile": fleet.state_file, "exe": None, "totals": counts}
    if fleet.panel_url:
        return SummaryResult(
            True, f"{describe(counts)}; the panel is {fleet.panel_url}", {**data, "url": fleet.panel_url}
        )
    return SummaryResult(True, f"{describe(counts)}; the state file is {fleet.state_file}", data)
