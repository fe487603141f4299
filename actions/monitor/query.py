import math
from datetime import timedelta
from typing import Any

from actions.monitor._period import period
from stardust_mcp.monitor.public import QUERY_SECONDS, MetricSource, describe_answer, describe_names
from stardust_mcp.sdk import Action, Call, InvalidParams, Level, Need, NotFound, Params, Result, iso, schema

DEFAULT_STEPS = 30
MAX_SOURCES_NAMED = 20


class MonitorQuery(Action):
    """Query Prometheus metrics, or find their names. Without `start` it gives the values at one moment, and with it
    over a range. Each series has its `last`, `min`, `max` and `points` ([time, value]); the highest comes first. What
    happens between two steps shows only through max_over_time and the like.
    """

    name = "monitor_query"
    module = "monitor"
    level = Level.READ
    permissions = ["monitor.change_metricsource"]
    input_schema = schema.params(
        source_id=schema.ref("metric source. Optional if this token sees only one"),
        query=schema.text("PromQL, such as rate(http_requests_total[5m])", minLength=1, maxLength=10_000),
        keyword=schema.text("Instead of query: list the metric names with all of these words", maxLength=200),
        start=schema.text("For a range: an ISO 8601 time, or a time ago such as 30m, 2h or 7d", minLength=1),
        end=schema.text("Written like start. Without start, the moment to look at", default="now", minLength=1),
        step=schema.text(
            f"Between a range's points: seconds, or such as 5m. By default a {DEFAULT_STEPS}th of the range",
            type=["string", "number"],
            minLength=1,
            maxLength=40,
        ),
        max_series=schema.integer("Most series to show", default=20, minimum=1, maximum=200),
    )
    needs = [Need(MetricSource, "source_id")]

    def wait_seconds(self, params: Params) -> float:
        return QUERY_SECONDS

    def run(self, call: Call) -> Result:
        params, keyword = call.params, call.params.get("keyword", "")
        if "query" in params and keyword:
            raise InvalidParams("Give either 'query' or 'keyword', which finds the names for one.", field="keyword")
        if "step" in params and "start" not in params:
            raise InvalidParams("'step' is for a range, so give 'start' too, such as 1h.", field="start")
        source = call.maybe(MetricSource) or _only_source(call)
        call.audited.append(source)
        found = _query(call, source) if "query" in params else describe_names(source.client().metric_names(), keyword)
        return {"source_id": source.pk, "source_name": source.name, **found}


def _query(call: Call, source: MetricSource) -> dict[str, Any]:
    params, prometheus = call.params, source.client()
    if "start" in params:
        start, end = period(call)
        step = params.get("step")
        if step is None:
            seconds = round((end - start).total_seconds())
            step = max(math.ceil(seconds / DEFAULT_STEPS), 1)
            start = end - timedelta(seconds=seconds // step * step)  # so that the last point is at the end
        answer = prometheus.query_range(params["query"], start, end, step)
        asked = {"start": iso(start), "end": iso(end), "step": step}
    else:
        answer, asked = prometheus.query(params["query"], None if params["end"] == "now" else call.time("end")), {}
    return asked | describe_answer(prometheus, params["query"], answer, params["max_series"])


def _only_source(call: Call) -> MetricSource:
    sources = call.visible(MetricSource).order_by("name")
    enabled = list(sources.filter(enable=True)[:MAX_SOURCES_NAMED])
    if len(enabled) == 1:
        return enabled[0]
    if enabled:
        names = ", ".join(source.name for source in enabled)
        raise InvalidParams(f"There are several metric sources. Give 'source_id', such as: {names}.", field="source_id")
    if disabled := sources.first():
        raise NotFound(f"No metric source in your scope is enabled. An admin can enable {disabled.name}.")
    raise NotFound("No metric source is in your scope. An admin adds one to a project, and a grant on that covers it.")
