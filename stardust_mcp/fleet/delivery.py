"""Running a queued command, at most once.

The row turns `running` after the node's shell has answered and before the script is sent. So a row that is `ready`
provably never ran and can be tried again, and one that is `running` is never sent again.
"""

import threading
from datetime import timedelta
from functools import partial
from typing import Any

from django.db import Error as DatabaseError
from django.db.models import Q, Value
from django.db.models.functions import Replace
from django.utils import timezone

from stardust_mcp.access.authorization import recheck
from stardust_mcp.access.context import AffectedResources
from stardust_mcp.core.outages import best_effort, is_outage, retrying
from stardust_mcp.core.waiting import release_connection
from stardust_mcp.fleet.commands import KILL_UNCONFIRMED, Status, ending
from stardust_mcp.fleet.models import Command, Node
from stardust_mcp.fleet.targets import new_connector, target_of
from stardust_mcp.protocol.failures import Busy, Failed, Failure
from stardust_mcp.remote.connector import Completed, Unreachable
from stardust_mcp.remote.shell import Script

RETRY_AFTER = timedelta(seconds=3)


def deliver(command: Command, cancelled: threading.Event) -> None:
    outcome = _attempt(command, cancelled)
    ours = Q(status__in=Command.OPEN, lease_holder=command.lease_holder)
    if outcome.get("exit_code") is not None:  # which replaces the verdict of a worker that took us for dead
        ours |= Q(status=Status.UNKNOWN)
        outcome["end_audited"] = False
    retrying(Command.objects.filter(ours, pk=command.pk).update, **outcome)


def _attempt(command: Command, cancelled: threading.Event) -> dict[str, Any]:
    """What to store in the row."""
    connector = retrying(new_connector, cancelled)
    seconds_left = (command.expire_time - timezone.now()).total_seconds()
    if seconds_left <= 0:
        return ending(Status.EXPIRED, f"It expired before it could be delivered. {command.message}".strip())
    try:
        node = _check_rights(command)
        done = connector.run(
            target_of(node),
            Script.raw(command.script),
            timeout=seconds_left,
            max_bytes=command.max_bytes,
            keep="both",
            on_start=partial(_mark_running, command),
            on_progress=partial(_keep_progress, command),
        )
    except (Unreachable, Busy) as failure:
        due_at = min(timezone.now() + RETRY_AFTER, command.expire_time)
        return {"message": connector.redact(failure.message), "due_at": due_at}
    except Failure as failure:
        return ending(Status.CANCELLED, f"It was not delivered: {connector.redact(failure.message)}")
    except DatabaseError as error:
        if not is_outage(error):
            raise
        return {"status": Status.READY, "started_time": None}  # nothing was sent, even if `running` was committed
    if command.status == Status.RUNNING:
        retrying(_report_to_canceller, command, done)
    return ending(*_verdict(done)) | _output(done) | {"exit_code": done.exit_code}


def give_up(command: Command, _cancelled: threading.Event) -> None:
    message = (
        "The worker that ran it stopped, which ends the command too, or is cut off from the database. "
        "It may have run in part, or in full."
    )
    retrying(command.while_held().filter(status=Status.RUNNING).update, **ending(Status.UNKNOWN, message))


def _check_rights(command: Command) -> Node:
    node = Node.objects.filter(commands=command).first()
    if node is None:
        raise Failed("Its node was deleted.")
    if command.app_id is None:
        recheck(command.auth, AffectedResources(granted=[node]))
        return node
    if (app := command.app) is None:
        raise Failed("Its app was deleted.")
    recheck(command.auth, AffectedResources(granted=[app], touched=[node]))
    return node


def _mark_running(command: Command) -> None:
    _check_rights(command)  # again, since connecting can take a while
    ready = command.while_held().filter(status=Status.READY)
    if not ready.update(status=Status.RUNNING, started_time=timezone.now(), message=""):
        raise Failed("It was cancelled, or another worker took it over.")
    command.status = Status.RUNNING
    release_connection()


def _keep_progress(command: Command, so_far: Completed) -> None:
    with best_effort():
        command.while_held().update(**_output(so_far))
    release_connection()


def _report_to_canceller(command: Command, done: Completed) -> None:
    """A cancel takes the lease and ends the row at once. What then became of the process is added to it."""
    status, seen = _verdict(done)
    if done.cancelled:
        seen = f"It {done.kill_outcome}."
    Command.objects.filter(pk=command.pk, message__endswith=KILL_UNCONFIRMED).update(
        status=status,
        message=Replace("message", Value(KILL_UNCONFIRMED), Value(seen or "It ended by itself before the kill.")),
        exit_code=done.exit_code,
        **_output(done),
        end_audited=False,
    )


def _verdict(done: Completed) -> tuple[Status, str]:
    if done.exit_code is not None:
        return (Status.DONE if done.exit_code == 0 else Status.ERROR), ""
    if done.timed_out:
        return Status.EXPIRED, f"It was still running when it expired, and {done.kill_outcome}."
    if done.cancelled:
        return Status.CANCELLED, f"The worker was stopped, and the command {done.kill_outcome}."
    return Status.UNKNOWN, "The connection broke while it ran. It may have run in part, or in full."


def _output(done: Completed) -> dict[str, Any]:
    return {
        "stdout": done.stdout.text,
        "stderr": done.stderr.text,
        "stdout_rest": done.stdout.rest,
        "stderr_rest": done.stderr.rest,
        "stdout_bytes": done.stdout.total_bytes,
        "stderr_bytes": done.stderr.total_bytes,
        "truncated": done.stdout.truncated or done.stderr.truncated,
    }
