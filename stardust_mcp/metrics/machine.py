"""The series about this machine. They need no database."""

from collections.abc import Iterator, Mapping
from itertools import accumulate

from django.conf import settings
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from stardust_mcp.audit import backlog, spool
from stardust_mcp.core import counters
from stardust_mcp.metrics.calls import BUCKETS

_USUAL_REFUSALS = ("401", "429", "503")  # shown from 0, or `rate` would miss the first


def collect() -> Iterator[Metric]:
    totals = counters.totals()
    yield from _calls(totals)
    yield _refusals(totals)

    waiting = GaugeMetricFamily(
        "stardust_waiting_callers", "Callers that wait: parked, or in a thread.", labels=["mode"]
    )
    for mode in ("parked", "thread"):
        waiting.add_metric([mode], totals[f"waiting {mode}"])
    yield waiting
    yield GaugeMetricFamily("stardust_waiting_threads_limit", "STARDUST_MAX_WAITING.", settings.STARDUST_MAX_WAITING)

    spooled = GaugeMetricFamily("stardust_audit_spool_rows", "Audit rows that wait for the database.", labels=["place"])
    spooled.add_metric(["disk"], len(spool.waiting()))
    spooled.add_metric(["memory"], backlog.waiting())
    yield spooled


def _calls(totals: Mapping[str, float]) -> Iterator[Metric]:
    labels = ["tool", "action", "outcome"]
    calls = CounterMetricFamily("stardust_calls", "Calls that have ended.", labels=labels)
    durations = HistogramMetricFamily("stardust_call_duration_seconds", "How long calls took.", labels=labels)
    for key in sorted({key.rpartition(" ")[0] for key in totals if key.startswith("call ")}):
        values = key.split(" ")[1:]
        counts = list(accumulate(totals.get(f"{key} {bound}", 0) for bound in BUCKETS))
        calls.add_metric(values, counts[-1])
        buckets = list(zip(map(floatToGoString, BUCKETS), counts, strict=True))
        durations.add_metric(values, buckets, totals.get(f"{key} sum", 0))
    yield from (calls, durations)


def _refusals(totals: Mapping[str, float]) -> Metric:
    refusals = CounterMetricFamily("stardust_mcp_refusals", "Requests to /mcp with an HTTP error.", labels=["status"])
    counted = (key.removeprefix("refusal ") for key in totals if key.startswith("refusal "))
    for status in sorted({*_USUAL_REFUSALS, *counted}):
        refusals.add_metric([status], totals.get(f"refusal {status}", 0))
    return refusals
