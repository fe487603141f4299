"""The part of the approval page that says what came of it: statuses and messages, and links to the results."""

import re
from datetime import timedelta
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest

from stardust_mcp.access.models import Approval
from stardust_mcp.admin_ui.html import visible_rows
from stardust_mcp.audit import cancellation
from stardust_mcp.audit.labels import join_labels
from stardust_mcp.audit.models import Entry
from stardust_mcp.catalog.models import InstanceCommand
from stardust_mcp.changes.models import Change
from stardust_mcp.console import audit_listing, held_calls
from stardust_mcp.console.approval_request import quoting
from stardust_mcp.fleet.models import Command
from stardust_mcp.jobs.models import Job
from stardust_mcp.plans import reports
from stardust_mcp.plans.models import Plan, status_of
from stardust_mcp.plans.outcome import steps_and_undos
from stardust_mcp.plans.steps import PlannedStep

MAX_LISTED = 20

_BEFORE_ASKING = timedelta(minutes=10)  # a row has the time at which its call began, which may then have asked nodes


def describe(request: HttpRequest, approval: Approval) -> dict[str, Any]:
    """`is_live` says whether more is to come."""
    if approval.state == Approval.Status.PENDING and not approval.outcome:
        return {}
    if approval.window_minutes:
        return _of_window(request, approval)
    return _of_plan(approval) if held_calls.kind_of(approval) == "plan" else _of_call(approval)


def plan_of(approval: Approval) -> Plan | None:
    return Plan.objects.filter(auth_approval=approval.pk).last() if held_calls.kind_of(approval) == "plan" else None


def _of_plan(approval: Approval) -> dict[str, Any]:
    if (plan := plan_of(approval)) is None:
        return {"is_live": False}
    steps = [
        {
            "number": step.batch,
            "summary": _summary_of(PlannedStep.of(step)),
            "status": reports.step_status(step, undo),
            "message": reports.step_message(step, undo),
        }
        for step, undo in steps_and_undos(plan)
    ]
    return {
        "is_live": plan.is_open,
        "plan": plan,
        "status": status_of(plan),
        "steps": steps if plan.started_time else [],
    }


def _summary_of(step: PlannedStep) -> str:
    return quoting(step.preview.summary, step.params)


def _of_call(approval: Approval) -> dict[str, Any]:
    if approval.status != Approval.Status.USED:
        return {"is_live": approval.state == Approval.Status.APPROVED, "work": _named_job(approval)}
    ran = _entries_meanwhile(approval).filter(resources__contains=join_labels([approval.label]), held=False)
    entry = ran.filter(action=approval.auth_action).last()
    is_running = entry is not None and cancellation.is_open(entry)
    kinds: list[Any] = [Job, Command, InstanceCommand, Change]
    since = {"auth_approval": approval.pk, "create_time__gte": approval.create_time}
    work = [row for model in kinds for row in model.objects.filter(**since).order_by("pk")] or _named_job(approval)
    return {
        "is_live": is_running or any(getattr(row, "is_open", False) for row in work),
        "entry": entry,
        "is_running": is_running,
        "work": work[:MAX_LISTED],
        "more": max(len(work) - MAX_LISTED, 0),
    }


def _of_window(request: HttpRequest, approval: Approval) -> dict[str, Any]:
    calls = _entries_meanwhile(approval).filter(window_id=approval.pk)
    shown = list((calls & visible_rows(request, Entry)).order_by("-pk")[:MAX_LISTED])
    return {
        "is_live": approval.state == Approval.Status.APPROVED,
        "call_count": calls.count(),
        "shown_count": len(shown),
        "calls": shown and audit_listing.entries_table(shown, ""),
    }


def _entries_meanwhile(approval: Approval) -> QuerySet[Entry]:
    """By time, which has an index."""
    span = (approval.create_time - _BEFORE_ASKING, approval.expire_time)
    return Entry.objects.filter(time__range=span).defer("full_arguments", "output")


def _named_job(approval: Approval) -> list[Job]:
    """A person's call may have joined a job that was under way, and so has another approval."""
    named = re.fullmatch(r"It was submitted as job (\d+)\.", approval.outcome)
    return list(Job.objects.filter(pk=named[1])) if named else []
