"""Commands for nodes. The worker runs them, so that they outlive the call and the web process that took them."""

import threading
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import Case, Value, When
from django.utils import timezone

from stardust_mcp.access.context import AuthContext
from stardust_mcp.core.actor import Actor
from stardust_mcp.core.secret_values import current_masker
from stardust_mcp.core.shell_masking import mask_code
from stardust_mcp.core.times import iso
from stardust_mcp.core.waiting import Condition
from stardust_mcp.fleet.models import COMMAND_STATUS, Command, Node
from stardust_mcp.protocol.failures import Busy
from stardust_mcp.protocol.tools import DataResult
from stardust_mcp.remote.output import KILLED
from stardust_mcp.remote.shell import Script

Status = Command.Status
ending = Command.ending
# How a cancelled command's message ends, until its worker puts there what the node saw.
KILL_UNCONFIRMED = "The kill is not confirmed, so it may still be running."


@transaction.atomic
def submit(
    auth: AuthContext,
    node: Node,
    script: Script,
    *,
    command: str,
    args: str = "",
    expire: int,
    max_bytes: int = 0,
    app_id: int | None = None,
) -> Command:
    """`command` and `args` are how the script is shown."""
    limit = settings.STARDUST_MAX_OPEN_COMMANDS
    actor = auth.actor
    if Command.objects.filter(status__in=Command.OPEN, actor_kind=actor.kind, actor_id=actor.id).count() >= limit:
        raise Busy(f"{limit} commands of yours are unfinished already (STARDUST_MAX_OPEN_COMMANDS). Nothing was sent.")
    masker = current_masker()
    row = Command(
        node=node,
        node_name=node.name,
        app_id=app_id,
        plan_step_id=auth.plan_step_id,
        command=mask_code(command, masker),
        args=mask_code(args, masker),
        script=script.text,
        max_bytes=max_bytes or settings.STARDUST_OUTPUT_BYTES,
        expire_time=timezone.now() + timedelta(seconds=expire),
    )
    row.auth = auth
    row.save()
    return row


def ended(*commands: Command) -> Condition:
    rows = Command.objects.filter(pk__in=[command.pk for command in commands])

    def have_ended() -> bool:
        statuses = dict(rows.values_list("pk", "status"))
        for command in commands:  # what the caller is told, should the database fail later
            command.status = statuses.get(command.pk, Status.UNKNOWN)
        return not any(command.is_open for command in commands)

    def refresh() -> None:
        for command in commands:
            command.refresh_from_db(from_queryset=Command.objects.select_related("node").defer("script"))

    return Condition(have_ended, [COMMAND_STATUS.topic(command.pk) for command in commands], refresh)


def wait_for(command: Command, seconds: float, cancelled: threading.Event) -> Command:
    """Brings the command up to date once it has ended, or once the time is up."""
    ended(command).block(seconds, cancelled)
    return command


def cancel(actor: Actor, command: Command) -> bool:
    """A waiting command is never sent. The worker kills a running one when it finds its lease gone."""
    who = f"Cancelled by {actor.name}."
    message = Case(When(status=Status.RUNNING, then=Value(f"{who} {KILL_UNCONFIRMED}")), default=Value(who))
    cancelled = Command.objects.filter(pk=command.pk, status__in=Command.OPEN).update(
        lease_holder="", lease_until=None, **ending(Status.CANCELLED) | {"message": message}
    )
    return bool(cancelled)


def kill_reported(command: Command) -> Condition:
    """The worker of a cancelled command has said what the node saw."""
    unconfirmed = Command.objects.filter(pk=command.pk, message__endswith=KILL_UNCONFIRMED)
    return Condition(
        lambda: not unconfirmed.exists(),
        [COMMAND_STATUS.topic(command.pk)],
        refresh=lambda: command.refresh_from_db(fields=["status", "message"]),
    )


def was_killed(command: Command) -> bool:
    """True if the node saw all of it end."""
    return command.message.endswith(f"{KILLED}.")


def wait_for_kill(command: Command, seconds: float, cancelled: threading.Event) -> bool:
    """Brings a cancelled command up to date once its worker has reported, and returns `was_killed`."""
    kill_reported(command).block(seconds, cancelled)
    return was_killed(command)


def result_of(command: Command, **extra: Any) -> DataResult:
    data = {
        "command_id": command.pk,
        "node_id": command.node_id,
        "node_name": command.sent_to,
        "command": command.command,
        "args": command.args,
        **extra,
        "status": command.status,
        "exit_code": command.exit_code,
        "reply": command.stdout,
        "stderr": command.stderr,
        "truncated": command.truncated,
        "reply_bytes": command.stdout_bytes,
        "stderr_bytes": command.stderr_bytes,
        "message": _advice(command),
        "started_time": iso(command.started_time),
        "finished_time": iso(command.finished_time),
    }
    return DataResult(data, is_error=command.status not in (*Command.OPEN, Status.DONE))


def _advice(command: Command) -> str:
    parts = [command.message]
    if command.status in Command.OPEN:
        parts.append("It is not finished. Do not send it again: follow it with node_get_command.")
    if command.truncated:
        parts.append(f"Output was cut at {command.max_bytes} bytes; max_bytes asks for more.")
    return " ".join(filter(None, parts))
