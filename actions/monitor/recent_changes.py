from typing import Any

from actions.monitor._period import period, period_params
from stardust_mcp.monitor.public import Change, load_timeline, timeline_keys
from stardust_mcp.sdk import Action, App, Call, Level, Need, Result, head_and_tail, iso, schema


class RecentChanges(Action):
    """What changed before something broke: one timeline, newest first, of each install, rollback, start, stop,
    restart, config publish, alarm and recovery. With app_id it includes the alarms of that app's nodes.
    """

    name = "recent_changes"
    module = "monitor"
    level = Level.READ
    input_schema = schema.paged(app_id=schema.ref("app"), **period_params("24h"))
    needs = [Need(App, "app_id")]

    def run(self, call: Call) -> Result:
        keys = timeline_keys(call.scope, *period(call), call.params.get("app_id"))
        return call.page_at_once(keys, lambda shown: map(_describe, load_timeline(shown)))


def _describe(change: Change) -> dict[str, Any]:
    return {
        "time": iso(change.time),
        "kind": change.kind,
        "summary": change.summary,
        "detail": head_and_tail(change.detail, 500),
        "app_id": change.app and change.app.pk,
        "node_id": change.node and change.node.pk,
        "version": change.version,
        "success": change.success,
        "who": change.who,
        "job_id": change.job_id,
    }
