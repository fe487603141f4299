from actions.remote._tool import RemoteTool
from stardust_mcp.sdk import Call, Node, Preview, SummaryResult


class RemoteProcesses(RemoteTool):
    name = "remote_processes"

    def preview_change(self, call: Call) -> Preview | None:
        params = call.params
        if not self.spec.mutates(params):
            return None
        return Preview(f"Send the signal {params['signal']} to process {params.get('pid')} on {call.one(Node)}")

    def run(self, call: Call) -> SummaryResult:
        params = call.params
        if not (self.spec.mutates(params) and params["confirm"] and "pid" in params):
            return super().run(call)
        summary = f"Signal {params['signal'][:20]} to process {params['pid']}"
        change = call.record_change(summary, nodes=[call.one(Node)], kind="process")
        result = super().run(call)
        assert result.data is not None
        sign = "-" if result.data["killed"] else " "
        call.finish_change(change, diff=f"{sign}{params['pid']}: {result.data['identity']}")
        return result
