from actions.remote._tool import RemoteTool
from stardust_mcp.fleet.public import MAX_LISTED, probe_time_limit
from stardust_mcp.sdk import Call, Params, SummaryResult


class RemoteStatus(RemoteTool):
    name = "remote_status"
    permissions = ["fleet.change_node"]

    def wait_seconds(self, params: Params) -> float:
        return probe_time_limit() if params["refresh"] else 0

    def run(self, call: Call) -> SummaryResult:
        result = super().run(call)
        if not result.data or len(result.data["targets"]) <= MAX_LISTED:
            return result
        return SummaryResult(
            True,
            f"{result.summary}; only {MAX_LISTED} are listed, failures first: name a target to see another",
            result.data | {"targets": result.data["targets"][:MAX_LISTED], "truncated": True},
        )
