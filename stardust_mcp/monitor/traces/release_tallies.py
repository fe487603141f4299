"""Adding up an app's calls by the release that served them. Only apps with a set that has `verify` are counted."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import astuple, fields
from datetime import datetime

from django.db import connection
from django.db.models import Sum
from django.utils import timezone

from stardust_mcp.catalog.models import App
from stardust_mcp.monitor.models import ReleaseTally
from stardust_mcp.monitor.traces.batch import Timing
from stardust_mcp.releases.verification import labels
from stardust_mcp.releases.verification.statistics import ByOperation, Calls

_ADD = """
    INSERT INTO monitor_releasetally AS old (app_id, label, period, name, total, errors, log_sum, log_square_sum)
    VALUES (%s, %s, %s, %s, %s, %s, %s, %s)
    ON CONFLICT (app_id, label, period, name) DO UPDATE SET
        total = old.total + excluded.total,
        errors = old.errors + excluded.errors,
        log_sum = old.log_sum + excluded.log_sum,
        log_square_sum = old.log_square_sum + excluded.log_square_sum
"""


def add(app: App, timings: list[Timing]) -> None:
    """Only labels of what is installed get rows, so a sender cannot fill the table."""
    if not (known := labels.in_use(app.pk)):
        return
    groups = defaultdict(list)
    for timing in timings:
        if timing.is_call and (not timing.release or timing.release in known):
            label = timing.release or (timing.service_version if timing.service_version in known else labels.UNLABELLED)
            groups[label, timing.name].append(timing)
    period, rows = connection.ops.adapt_datetimefield_value(_period_of(timezone.now())), []
    for (label, name), group in groups.items():
        durations = [each.cost for each in group if not each.error]
        rows.append((app.pk, label, period, name, *astuple(Calls.of(durations, len(group) - len(durations)))))
    with connection.cursor() as cursor:
        cursor.executemany(_ADD, rows)


def read(app_id: int, wanted: Collection[str], since: datetime) -> ByOperation:
    tallies = ReleaseTally.objects.filter(app=app_id, label__in=wanted, period__gte=_period_of(since))
    sums = tallies.values_list("name").annotate(*(Sum(field.name) for field in fields(Calls)))
    return {name: Calls(*figures) for name, *figures in sums}


def _period_of(moment: datetime) -> datetime:
    return moment.replace(minute=moment.minute // 10 * 10, second=0, microsecond=0)
