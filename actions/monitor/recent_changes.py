from datetime import datetime
from typing import Any

from actions.monitor._period import period, period_params
from stardust_mcp.monitor.public import Event, load_timeline, timeline_keys
from stardust_mcp.sdk import Action, App, Call, Level, Need, Node, Params, Result, Scope, head_and_tail, iso, schema


class RecentChanges(Action):
    """What changed before something broke. It is one timeline of changes and alarms, newest first: pass an error's
    first_seen as `end`. It has each install, rollback, start, stop, restart, config publish, file edit, upload,
    runbook, command, and change to a service or container. With app_id it includes that app's nodes. change_get shows a
    diff, and change_revert undoes what is `revertible`.
    """

    name = "recent_changes"
    module = "monitor"
    level = Level.READ
    input_schema = schema.paged(app_id=schema.ref("app"), node_id=schema.ref("node"), **period_params("24h"))
    needs = [Need(App, "app_id"), Need(Node, "node_id")]

    def run(self, call: Call) -> Result:
        since, until = period(call)
        return call.page_at_once(
            _keys, lambda shown: map(_describe, load_timeline(shown, call.scope)), since=since, until=until
        )


def _keys(scope: Scope, params: Params, *, since: datetime, until: datetime) -> Any:
    return timeline_keys(scope, since, until, params.get("app_id"), params.get("node_id"))


def _describe(event: Event) -> dict[str, Any]:
    return {
        "time": iso(event.time),
        "kind": event.kind,
        "summary": event.summary,
        "detail": head_and_tail(event.detail, 500),
        "app_id": event.app and event.app.pk,
        "node_id": event.node and event.node.pk,
        "version": event.version,
        "success": event.success,
        "who": event.who,
        "job_id": event.job_id,
        "change_id": event.change and event.change.pk,
        "revertible": bool(event.change and not event.change.why_not_revertible),
    }
