from contextlib import closing
from typing import Any

from actions._selection import SELECTION, NodeOutcome, escalate_if_outside, on_each_node, selected_nodes
from actions.app._nodes import logs_of
from actions.node._log_source import log_source
from stardust_mcp.fleet.public import FleetLogSearch, LogFindings
from stardust_mcp.sdk import (
    Action,
    AffectedResources,
    App,
    Call,
    DataResult,
    InvalidParams,
    Level,
    Result,
    schema,
)

_TIME = 'an age such as "30m", or an ISO 8601 time'


class LogSearch(Action):
    """Search many nodes' logs, and count matches by pattern. Choose the nodes with one of `node_ids`, `tag`,
    `project_id` and `app_id`, and the log with one of `path`, `unit` and `container`; `app_id` alone searches the app's
    own logs. Rotated and compressed files count. Lines that differ only in times, numbers and ids are one pattern,
    whose `first_seen` tells a new error from an old one if `since` reaches back far enough.
    """

    name = "log_search"
    module = "node"
    level = Level.READ
    input_schema = schema.params(
        **SELECTION.properties,
        path=schema.text(
            "A file or a glob (*, ?, […]); for a folder, end it with /*. Outside the nodes' readable_paths, which "
            "get_resource lists, it needs the shell level"
        ),
        unit=schema.text("A systemd unit"),
        container=schema.text("A Docker container"),
        grep=schema.text('A regular expression, such as "ERROR|timed out". Without it every line counts'),
        ignore_case=schema.boolean("For grep", default=False),
        since=schema.text(f"Leave out earlier lines: {_TIME}"),
        until=schema.text(f"Leave out later lines: {_TIME}"),
        context=schema.integer("Lines to show before and after each example", default=0, minimum=0, maximum=20),
        order=schema.choice("Most frequent first, or latest first_seen first", ("count", "newest"), default="count"),
        limit=schema.integer("How many patterns to show", default=15, minimum=1, maximum=500),
        max_bytes=schema.max_bytes(),
        timeout=schema.timeout(30, "Seconds after which it reports what it has counted", minimum=1),
    )
    needs = SELECTION.needs

    def affects(self, call: Call) -> AffectedResources:
        return SELECTION.affects(call, app_grant_suffices=_wants_app_logs(call))

    def run(self, call: Call) -> Result:
        params, nodes = call.params, selected_nodes(call)
        source = None if _wants_app_logs(call) else log_source(call, glob=True)
        logs_on = (lambda target: [(target, source)]) if source else logs_of(call.one(App))
        period = {name: call.time(name) for name in ("since", "until") if params.get(name)}
        if len(period) == 2 and period["since"] > period["until"]:
            raise InvalidParams("since is later than until.", field="since")
        options: dict[str, Any] = {key: params[key] for key in ("grep", "ignore_case", "context") if key in params}
        options |= period

        with closing(FleetLogSearch(len(nodes), call.cancelled, **options)) as search:
            outcomes = on_each_node(
                nodes, lambda target, seconds: search.search_node(logs_on(target), seconds), timeout=params["timeout"]
            )

        failures = [outcome.failure for outcome in outcomes if outcome.failure]
        if bad_input := next((failure for failure in failures if isinstance(failure, InvalidParams)), None):
            raise bad_input
        found = {outcome.node.pk: outcome.value for outcome in outcomes if outcome.value}
        if source:
            escalate_if_outside(call, outcomes)
        report = search.report(found, len(failures), **{name: params[name] for name in ("order", "limit", "max_bytes")})
        return DataResult(report | {"nodes": [_describe(outcome) for outcome in outcomes]}, is_error=not found)


def _wants_app_logs(call: Call) -> bool:
    return "app_id" in call.params and not any(call.params.get(name) for name in ("path", "unit", "container"))


def _describe(outcome: NodeOutcome[LogFindings]) -> dict[str, Any]:
    described, found = outcome.describe(), outcome.value
    if found is None:
        return described
    if found.problems:
        more = "; and more" * (len(found.problems) > 3)
        described |= {"status": "partial", "error": f"{'; '.join(found.problems[:3])}{more}."}
    return described | {"count": found.total} | ({"files": found.files} if found.files else {})
