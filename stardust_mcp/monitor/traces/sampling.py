"""Which traces are kept: each operation's slowest failure and slowest success of each minute, thinned with age."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime

from django.conf import settings
from django.db import connection

from stardust_mcp.catalog.models import App
from stardust_mcp.monitor.models import Figure, Sample
from stardust_mcp.monitor.traces.batch import Timing

SHOWN_PER_OUTCOME = 3

_OFFER = """
    INSERT INTO monitor_sample AS old (app_id, minute, name, client, error, cost, trace_id)
    VALUES (%s, %s, %s, %s, %s, %s, %s)
    ON CONFLICT (app_id, minute, name, client, error) DO UPDATE SET cost = excluded.cost, trace_id = excluded.trace_id
    WHERE excluded.cost > old.cost
"""


def offer(app: App, timings: list[Timing]) -> None:
    limit, adapt = settings.STARDUST_TRACE_SAMPLES, connection.ops.adapt_datetimefield_value
    slowest = {(it.minute, it.name, it.client, it.error): it for it in sorted(timings, key=lambda it: it.cost)}
    rows = [
        (app.pk, adapt(datetime.fromtimestamp(it.minute, UTC)), it.name, it.client, it.error, it.cost, it.trace_id)
        for it in heapq.nlargest(limit, slowest.values(), key=lambda it: (it.error, it.cost))
    ]
    with connection.cursor() as cursor:
        cursor.executemany(_OFFER, rows)
    if Sample.objects.filter(app=app).count() > limit:
        _thin(app, keep=limit - limit // 5)  # with room to spare, so that this is rare


def _thin(app: App, keep: int) -> None:
    """Half of the places go to the newest samples. The rest go to the worst of each operation in each hour."""
    samples = Sample.objects.filter(app=app)
    newest_first = list(samples.order_by("-minute", "-error", "-cost").values("pk", "minute", "name", "error", "cost"))
    older = newest_first[keep // 2 :]
    rivals: Counter[tuple[object, ...]] = Counter()
    status = {}
    for row in sorted(older, key=lambda row: -row["cost"]):
        group = (row["name"], row["error"], row["minute"].replace(minute=0))
        rivals[group] += 1
        status[row["pk"]] = (-rivals[group], row["error"], row["minute"], row["cost"])
    best_first = sorted(status, key=status.__getitem__, reverse=True)
    samples.filter(pk__in=best_first[keep - keep // 2 :]).delete()


def trace_ids_of(figures: Sequence[Figure]) -> dict[int, list[str]]:
    """For each figure, its slowest successes and failures that are kept, the slowest first. One query."""
    if not figures:
        return {}
    candidates = Sample.objects.filter(
        app_id__in={figure.app_id for figure in figures},
        name__in={figure.name for figure in figures},
        minute__gte=min(figure.start_time for figure in figures),
        minute__lt=max(figure.end_time for figure in figures),
    )
    by_operation = defaultdict(list)
    for sample in candidates.order_by("-cost").values_list(
        "app_id", "name", "client", "minute", "error", "trace_id", named=True
    ):
        by_operation[sample.app_id, sample.name, sample.client].append(sample)
    chosen = {}
    for figure in figures:
        taken: Counter[bool] = Counter()
        trace_ids = []
        for sample in by_operation[figure.app_id, figure.name, figure.client]:
            if figure.start_time <= sample.minute < figure.end_time and taken[sample.error] < SHOWN_PER_OUTCOME:
                taken[sample.error] += 1
                trace_ids.append(sample.trace_id)
        chosen[figure.pk] = list(dict.fromkeys(trace_ids))
    return chosen
