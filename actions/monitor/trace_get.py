from dataclasses import asdict
from typing import Any

from stardust_mcp.monitor.public import MAX_SPANS, Branch, Fragment, assemble_trace
from stardust_mcp.sdk import Action, App, Call, Forbidden, Level, Need, NotFound, Result, iso, schema


def _apps_in_trace(call: Call) -> list[App]:
    call.params["trace_id"] = trace_id = call.params["trace_id"].lower()
    apps = list(call.visible(App).filter(pk__in=Fragment.objects.filter(trace_id=trace_id).values("app")))
    if not apps:
        raise _missing(call)
    return apps


def _missing(call: Call) -> NotFound | Forbidden:
    failure = NotFound if call.scope.covers_all(App.grant_paths) else Forbidden
    return failure(
        f"No trace {call.params['trace_id']} is kept for the apps that this token may read. Every trace is held for "
        "two minutes; after that only those in the sample_trace_ids of monitor_trace_search are."
    )


class MonitorTraceGet(Action):
    """One trace as a tree. Each span follows its parent, with its `depth`, attributes and events. Times are in ms;
    `own_cost` is the part of a span that no child accounts for. Spans of apps outside this token's scope are left out.
    """

    name = "monitor_trace_get"
    module = "monitor"
    level = Level.READ
    input_schema = schema.params(
        "trace_id",
        trace_id=schema.text("32 hex digits, from sample_trace_ids or a log", pattern="^[0-9a-fA-F]{32}$"),
        max_spans=schema.integer(
            "Past this many, the failed and the slowest are shown", default=100, minimum=1, maximum=MAX_SPANS
        ),
    )
    needs = [Need(App, "trace_id", select=_apps_in_trace)]

    def run(self, call: Call) -> Result:
        trace_id = call.params["trace_id"]
        trace = assemble_trace(call.visible(Fragment).filter(trace_id=trace_id), call.params["max_spans"])
        if trace is None:
            raise _missing(call)
        return {
            "trace_id": trace_id,
            "start_time": iso(trace.start_time),
            "cost": trace.cost,
            "span_count": trace.span_count,
            "errors": trace.errors,
            "truncated": trace.truncated,
            "spans": [_describe(branch) for branch in trace.branches],
        }


def _describe(branch: Branch) -> dict[str, Any]:
    return {
        "span_id": branch.span_id,
        "parent_span_id": branch.parent_span_id,
        "depth": branch.depth,
        "app_id": branch.app.pk,
        "app_name": branch.app.name,
        "client_id": branch.client,
        "name": branch.name,
        "kind": branch.kind,
        "offset": branch.offset,
        "cost": branch.cost,
        "own_cost": branch.own_cost,
        "error": branch.error,
        "message": branch.message,
        "attributes": branch.attributes,
        "events": [asdict(event) for event in branch.events],
    }
