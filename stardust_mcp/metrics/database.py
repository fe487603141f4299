"""The series that are read from the database, and so are the same on every machine."""

import logging
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from datetime import datetime
from typing import Any

from django.db import Error as DatabaseError
from django.db import connection
from django.db.models import Count, Max, Min, Q, QuerySet
from django.utils import timezone
from prometheus_client.core import GaugeMetricFamily, Metric

from stardust_mcp.access import approvals
from stardust_mcp.audit import chain
from stardust_mcp.core.models import Chore, Notification
from stardust_mcp.fleet.models import Command, Health, Node
from stardust_mcp.jobs.models import Job

TIME_LIMIT = 4  # seconds; Prometheus gives up on a scrape after 10

log = logging.getLogger(__name__)
_starting = threading.Lock()
_reading: Future[list[Metric]] | None = None


def collect() -> Iterator[Metric]:
    """Without the database its series are left out, since a zero would say that all is well."""
    try:
        series = _start_reading().result(TIME_LIMIT)
    except (DatabaseError, TimeoutError) as error:
        log.warning("/metrics cannot read the database: %s", str(error) or f"no answer in {TIME_LIMIT} s")
        series = []
    yield GaugeMetricFamily("stardust_database_up", "Whether the database answered this scrape.", int(bool(series)))
    yield from series


def _start_reading() -> Future[list[Metric]]:
    """In a thread, since a query to a database that hangs has no time limit. Scrapes meanwhile share that thread."""
    global _reading
    with _starting:
        if not _reading or _reading.done():
            reading = Future[list[Metric]]()
            threading.Thread(target=_read, args=[reading], name="metrics", daemon=True).start()
            _reading = reading
        return _reading


def _read(result: Future[list[Metric]]) -> None:
    try:
        result.set_result([*_queues(), _nodes(), *_approvals(), _audit_backlog(), _heartbeat()])
    except Exception as error:
        result.set_exception(error)
    finally:
        connection.close()


def _queues() -> Iterator[Metric]:
    queues: dict[str, tuple[QuerySet[Any], str]] = {
        "commands": (Command.objects.filter(status=Command.Status.READY), "due_at"),
        "jobs": (Job.objects.filter(status=Job.Status.SUBMITTED, queue_position__isnull=False), "create_time"),
        "notifications": (Notification.objects.exclude(due_at=None), "create_time"),
        "probes": (Health.objects.filter(next_probe_at__lte=timezone.now()), "next_probe_at"),
    }
    depth = GaugeMetricFamily("stardust_queue_depth", "Background work that waits.", labels=["queue"])
    age = GaugeMetricFamily("stardust_queue_age_seconds", "How long the oldest has waited.", labels=["queue"])
    for name, (rows, since) in queues.items():
        count, seconds = _count_and_age(rows, since)
        depth.add_metric([name], count)
        age.add_metric([name], seconds)
    yield from (depth, age)


def _nodes() -> Metric:
    enabled = Q(enable=True)
    counts = Node.objects.aggregate(
        online=Count("pk", filter=enabled & Health.node_is_online()),
        offline=Count("pk", filter=enabled & Q(health__status=Health.Status.OFFLINE)),
        disabled=Count("pk", filter=~enabled),
        total=Count("pk"),
    )
    total = counts.pop("total")
    nodes = GaugeMetricFamily("stardust_nodes", "Nodes, by their last probe.", labels=["status"])
    for status, count in (*counts.items(), ("unknown", total - sum(counts.values()))):
        nodes.add_metric([status], count)
    return nodes


def _approvals() -> Iterator[Metric]:
    count, seconds = _count_and_age(approvals.pending(), "create_time")
    yield GaugeMetricFamily("stardust_pending_approvals", "Requests that wait for a person.", count)
    yield GaugeMetricFamily("stardust_pending_approval_age_seconds", "How long the oldest has waited.", seconds)


def _audit_backlog() -> Metric:
    waiting = chain.ready_to_seal().count()
    return GaugeMetricFamily("stardust_audit_backlog_rows", "Finished audit rows that are not yet chained.", waiting)


def _heartbeat() -> Metric:
    last: datetime | None = Chore.objects.aggregate(last=Max("done_at"))["last"]
    meaning = "When any worker last finished a periodic task; 0 if none ever has."
    return GaugeMetricFamily(
        "stardust_worker_last_heartbeat_timestamp_seconds", meaning, last.timestamp() if last else 0
    )


def _count_and_age(rows: QuerySet[Any], since: str) -> tuple[int, float]:
    found = rows.aggregate(count=Count("pk"), oldest=Min(since))
    return found["count"], max(0, (timezone.now() - found["oldest"]).total_seconds()) if found["count"] else 0
