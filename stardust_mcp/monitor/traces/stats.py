"""Adding spans to the figures. The ORM cannot say "add to what is there" in an upsert, so this is SQL."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from math import inf

from django.db import connection

from stardust_mcp.catalog.models import App
from stardust_mcp.monitor.models import Figure
from stardust_mcp.monitor.traces.batch import Timing

_ADD = """
    INSERT INTO monitor_figure AS old
        (app_id, kind, start_time, name, client, total, errors, total_cost, min_cost, max_cost)
    VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s, %s)
    ON CONFLICT (app_id, kind, start_time, name, client) DO UPDATE SET
        total = old.total + excluded.total,
        errors = old.errors + excluded.errors,
        total_cost = old.total_cost + excluded.total_cost,
        min_cost = CASE WHEN excluded.min_cost < old.min_cost THEN excluded.min_cost ELSE old.min_cost END,
        max_cost = CASE WHEN excluded.max_cost > old.max_cost THEN excluded.max_cost ELSE old.max_cost END
"""


@dataclass(slots=True)
class _Tally:
    total: int = 0
    errors: int = 0
    total_cost: float = 0
    min_cost: float = inf
    max_cost: float = 0

    def add(self, costs: list[float], errors: int) -> None:
        self.total += len(costs)
        self.errors += errors
        self.total_cost += sum(costs)
        self.min_cost = min(self.min_cost, *costs)
        self.max_cost = max(self.max_cost, *costs)


def add(app: App, timings: list[Timing]) -> None:
    tallies: dict[tuple[str, int, str, str], _Tally] = defaultdict(_Tally)
    for (minute, name, client), group in _by_minute(timings):
        costs, errors = [each.cost for each in group], sum(each.error for each in group)
        for kind, seconds in Figure.SECONDS.items():
            tallies[kind, minute - minute % seconds, name, client].add(costs, errors)
    stored = cache(lambda second: connection.ops.adapt_datetimefield_value(datetime.fromtimestamp(second, UTC)))
    rows = [
        (app.pk, kind, stored(start), name, client, it.total, it.errors, it.total_cost, it.min_cost, it.max_cost)
        for (kind, start, name, client), it in tallies.items()
    ]
    with connection.cursor() as cursor:
        cursor.executemany(_ADD, rows)


def _by_minute(timings: list[Timing]) -> Iterator[tuple[tuple[int, str, str], list[Timing]]]:
    groups = defaultdict(list)
    for timing in timings:
        groups[timing.minute, timing.name, timing.client].append(timing)
        if timing.is_call:
            groups[timing.minute, Figure.CALLS, ""].append(timing)
    yield from groups.items()
