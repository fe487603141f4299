"""How a change without a job gets its status: from the call that recorded it, or from the commands that it queued."""

from collections import defaultdict
from collections.abc import Sequence

from django.apps import apps
from django.utils import timezone

from stardust_mcp.changes.models import Change
from stardust_mcp.fleet.models import Command

Status = Change.Status
# Of several commands, the first of these that one of them has decides.
_BY_COMMAND = {
    Command.Status.READY: Status.RUNNING,
    Command.Status.RUNNING: Status.RUNNING,
    Command.Status.ERROR: Status.FAILED,
    Command.Status.EXPIRED: Status.FAILED,
    Command.Status.UNKNOWN: Status.INTERRUPTED,
    Command.Status.CANCELLED: Status.CANCELLED,
    Command.Status.DONE: Status.SUCCEEDED,
}


def follow_commands(changes: Sequence[Change]) -> None:
    """Gives each the status that its commands have now. Nothing is stored."""
    ids: dict[str, list[int]] = defaultdict(list)
    for label, pks in (change.commands for change in changes if change.commands):
        ids[label] += pks
    statuses = {
        label: dict(apps.get_model(label).objects.filter(pk__in=pks).values_list("pk", "status"))
        for label, pks in ids.items()
    }
    for change in changes:
        if change.commands:
            label, pks = change.commands
            found = {statuses[label].get(pk) for pk in pks}
            if_deleted = Status.INTERRUPTED if change.status == Status.RUNNING else change.status
            change.status = next((ours for theirs, ours in _BY_COMMAND.items() if theirs in found), if_deleted)


def end_with_call(changes: Sequence[Change], status: Status) -> None:
    running = [change for change in changes if change.status == Status.RUNNING]
    if own := [change.pk for change in running if not change.commands]:
        Change.objects.filter(pk__in=own).update(status=status)
    _store_ends([change for change in running if change.commands])


def settle() -> None:
    """Stores the ends that no call has seen."""
    running = Change.objects.filter(status=Status.RUNNING).filter(job=None)
    rows = list(running.only("status", "commands", "deadline"))
    _store_ends([change for change in rows if change.commands])
    now = timezone.now()
    if crashed := [change.pk for change in rows if not change.commands and (change.deadline or now) <= now]:
        Change.objects.filter(pk__in=crashed, status=Status.RUNNING).update(status=Status.INTERRUPTED)


def _store_ends(changes: Sequence[Change]) -> None:
    follow_commands(changes)
    for change in changes:
        if change.status != Status.RUNNING:
            Change.objects.filter(pk=change.pk).update(status=change.status)
