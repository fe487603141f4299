"""Whether another job has worked on a file since it was read.

Comparing contents is not enough: if that job overwrote a masked value, equal contents would confirm the guess.
"""

from typing import Any

from django.db.models import Max, Q, QuerySet

from stardust_mcp.fleet.models import Node
from stardust_mcp.jobs.locks import node_key
from stardust_mcp.jobs.models import Job

_KINDS = (Job.Kind.FILE_EDIT, Job.Kind.REVERT)


def queue_mark() -> dict[str, Any]:
    """Which jobs have not ended by now. Take it before the files are read. It has ids, since clocks differ."""
    last = Job.objects.aggregate(last=Max("pk"))["last"] or 0
    return {
        "after": last,
        "open": list(Job.objects.filter(kind__in=_KINDS, status__in=Job.OPEN).values_list("pk", flat=True)),
    }


def file_lock(node: Node, path: str) -> str:
    return node_key(node.pk, f"file:{path.encode(errors='replace').decode()}")


def was_overtaken(job: Job) -> bool:
    others = _unfinished_at(job.spec["queue_mark"]).exclude(pk=job.pk)
    begun = others.filter(started_time__isnull=False).values_list("locks", flat=True)
    return any(not set(job.locks).isdisjoint(locks) for locks in begun)


def job_at_work_since(mark: dict[str, Any], lock: str) -> int | None:
    """The id of a job on that file, whose outcome a read after the mark may or may not have seen."""
    return next((pk for pk, locks in _unfinished_at(mark).values_list("pk", "locks") if lock in locks), None)


def _unfinished_at(mark: dict[str, Any]) -> QuerySet[Job]:
    return Job.objects.filter(Q(pk__gt=mark["after"]) | Q(pk__in=mark["open"]), kind__in=_KINDS)
