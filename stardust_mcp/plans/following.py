"""Waiting for the jobs and commands that a plan's step has submitted, and stopping them."""

import math
import threading
from collections.abc import Sequence
from typing import Any

from stardust_mcp.core.actor import Actor, ActorKind
from stardust_mcp.core.outages import retrying
from stardust_mcp.core.waiting import wait_until
from stardust_mcp.dispatch.work import Work, submitted_by_step
from stardust_mcp.fleet import commands
from stardust_mcp.fleet.models import Command
from stardust_mcp.jobs import queue
from stardust_mcp.jobs.context import LeaseLost
from stardust_mcp.jobs.models import Job, Step

_KILL_SECONDS = 10


def wait_for_end(work: Sequence[Work], cancelled: threading.Event) -> bool:
    """Brings the rows up to date. Each has a time limit of its own."""

    def has_ended(row: Any) -> bool:
        return not type(row).objects.filter(pk=row.pk, status__in=row.OPEN).exists()

    ended = wait_until(lambda: all(map(has_ended, work)), math.inf, cancelled)
    for row in work:
        row.refresh_from_db()
    return ended


def wait_for_jobs(step: Step, shutdown: threading.Event) -> None:
    """Raises LeaseLost if the worker shuts down first, which leaves the plan to the next one."""
    if not wait_for_end(list(step.submitted_jobs.all()), shutdown):
        raise LeaseLost


def stop(step: Step, shutdown: threading.Event) -> None:
    """Cancels what the step has submitted, and waits until its jobs have undone what they had changed."""
    plan = Actor(ActorKind.SYSTEM, f"plan {step.job_id}")
    for row in submitted_by_step(step.pk):
        if isinstance(row, Job):
            retrying(queue.cancel, plan, row)
        elif isinstance(row, Command):
            if retrying(commands.cancel, plan, row):
                commands.wait_for_kill(row, _KILL_SECONDS, shutdown)
        else:
            retrying(row.withdraw, type(row)._default_manager.filter(pk=row.pk), plan.name)
    wait_for_jobs(step, shutdown)
