from datetime import timedelta
from typing import Any

from actions.monitor._period import period, period_params
from stardust_mcp.monitor.public import Figure, trace_ids_of
from stardust_mcp.sdk import Action, App, Call, Level, Need, Result, containing, equal_to, filtered_out, iso, schema

_ORDERS: dict[str, tuple[Any, ...]] = {
    "time": ("-start_time", Figure.SLOWEST_FIRST),
    "avg_cost": (Figure.SLOWEST_FIRST,),
    "max_cost": ("-max_cost",),
    "errors": ("-errors",),
    "total": ("-total",),
}


class MonitorTraceSearch(Action):
    """Calls, errors and latency of apps' operations, from traces. There is a record for each operation, client, and
    day, hour or minute that overlaps the range. Times are in ms. By default the newest period comes first, and in it
    the slowest operation. Pass one of a record's sample_trace_ids (slowest first) to monitor_trace_get.
    """

    name = "monitor_trace_search"
    module = "monitor"
    level = Level.READ
    input_schema = schema.paged(
        app_id=schema.ref("app"),
        name=schema.keyword("operation's name"),
        client_id=schema.text("Exact instance: its service.instance.id, or else its host.name", minLength=1),
        min_error=schema.integer("Only records with at least this many errors", default=0, minimum=0),
        kind=schema.choice("The period that one record covers; days are UTC", Figure.Kind, default="day"),
        **period_params("1h"),
        sort=schema.choice("Highest first", _ORDERS, default="time"),
    )
    needs = [Need(App, "app_id")]

    def run(self, call: Call) -> Result:
        params, (start, end) = call.params, period(call)
        in_range = _figures(call).filter(
            kind=params["kind"],
            start_time__gt=start - timedelta(seconds=Figure.SECONDS[params["kind"]]),
            start_time__lte=end,
        )
        figures = in_range.filter(
            containing(params.get("name"), "name"),
            equal_to(client=params.get("client_id")),
            errors__gte=params["min_error"],
        )
        return call.page_at_once(
            figures.select_related("app").order_by(*_ORDERS[params["sort"]], "pk"),
            _describe_all,
            why_empty=lambda: filtered_out(in_range) or _why_none_in_range(call),
        )


def _figures(call: Call) -> Any:
    return call.visible(Figure).filter(equal_to(app_id=call.params.get("app_id"))).exclude(name=Figure.CALLS)


def _why_none_in_range(call: Call) -> str:
    kind = call.params["kind"]
    latest = _figures(call).order_by("-start_time")
    if found := latest.filter(kind=kind).first():
        return f"No figures by {kind} are in this range. The latest are for the {kind} from {iso(found.start_time)}."
    if found := latest.filter(kind=Figure.Kind.DAY).first():
        return (
            f"Figures by {kind} are no longer kept. The last traces came on {found.start_time:%Y-%m-%d}: try kind day."
        )
    if not call.visible(App).exists():
        return "No app is in your scope."
    never = "This app has never sent" if "app_id" in call.params else "No app in your scope has ever sent"
    return f"{never} a trace, as far back as figures are kept. Apps send them to /v1/traces, over OTLP."


def _describe_all(figures: list[Figure]) -> list[dict[str, Any]]:
    samples = trace_ids_of(figures)
    return [_describe(figure, samples[figure.pk]) for figure in figures]


def _describe(figure: Figure, trace_ids: list[str]) -> dict[str, Any]:
    return {
        "id": figure.pk,
        "app_id": figure.app_id,
        "app_name": figure.app.name,
        "name": figure.name,
        "client_id": figure.client,
        "total": figure.total,
        "errors": figure.errors,
        "error_rate": round(figure.error_rate, 2),
        "avg_cost": round(figure.avg_cost, 3),
        "max_cost": round(figure.max_cost, 3),
        "min_cost": round(figure.min_cost, 3),
        "start_time": iso(figure.start_time),
        "end_time": iso(figure.end_time),
        "sample_trace_ids": trace_ids,
    }
