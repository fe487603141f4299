"""Commands for instances that poll for them."""

import threading
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from stardust_mcp.access.authorization import recheck
from stardust_mcp.access.context import AffectedResources, AuthContext
from stardust_mcp.catalog.models import App, Instance, InstanceCommand
from stardust_mcp.catalog.models.instances import INSTANCE_COMMAND_STATUS, NEW_INSTANCE_COMMAND
from stardust_mcp.core.prepared import prepared
from stardust_mcp.core.secret_values import current_masker
from stardust_mcp.core.text import storable
from stardust_mcp.core.waiting import Condition
from stardust_mcp.fleet.models import Command, Node
from stardust_mcp.protocol.failures import Busy, Failed, Failure, NotFound

Status = Command.Status


def pollers(app: App, client: str | None = None) -> QuerySet[Instance]:
    instances = app.instances.filter(polls_until__gt=timezone.now()).order_by("pk")
    return instances.filter(client=client) if client else instances


@transaction.atomic
def send(
    auth: AuthContext, app: App, command: str, *, args: str = "", client: str | None = None, expire: int
) -> list[InstanceCommand]:
    """Queues the command for each instance that polls, or for the one named. Raises Failed if there is none."""
    clients = list(pollers(app, client).values_list("client", flat=True))
    if not clients:
        who = f"The instance {client!r} of {app.name} does not poll" if client else f"No instance of {app.name} polls"
        named = ", ".join(app.commands) or "none"
        raise Failed(f"{who} for commands, and {command[:80]!r} is not one of the app's named commands ({named}).")
    limit, actor, now = settings.STARDUST_MAX_OPEN_COMMANDS, auth.actor, timezone.now()
    unfinished = InstanceCommand.objects.filter(
        status__in=Command.OPEN, expire_time__gt=now, actor_kind=actor.kind, actor_id=actor.id
    )
    # The rows of one call share their expiry, so that a command for many instances counts once.
    if unfinished.values("expire_time").distinct().count() >= limit:
        raise Busy(f"{limit} commands of yours are unfinished already (STARDUST_MAX_OPEN_COMMANDS). Nothing was sent.")
    expire_time = now + timedelta(seconds=expire)
    rows = [
        InstanceCommand(app=app, client=each, command=command, args=args, expire_time=expire_time) for each in clients
    ]
    for row in rows:
        row.auth, row.plan_step_id = auth, auth.plan_step_id
    return InstanceCommand.objects.bulk_create(rows)


def ended(*commands: InstanceCommand) -> Condition:
    rows = InstanceCommand.objects.filter(pk__in=[command.pk for command in commands])
    unfinished = rows.filter(status__in=Command.OPEN)

    def refresh() -> None:
        expire_overdue(rows)
        fresh = rows.in_bulk()
        for command in commands:
            vars(command).update(vars(fresh.get(command.pk, command)))

    return Condition(
        lambda: not unfinished.filter(expire_time__gt=timezone.now()).exists(),
        [INSTANCE_COMMAND_STATUS.topic(command.pk) for command in commands],
        refresh,
        expires=max((command.expire_time for command in commands), default=None),
    )


def wait_for(commands: Sequence[InstanceCommand], seconds: float, cancelled: threading.Event) -> list[InstanceCommand]:
    """Brings the commands up to date once all have ended, or once the time is up."""
    ended(*commands).block(seconds, cancelled)
    return list(commands)


def describe(command: InstanceCommand) -> dict[str, Any]:
    advice = "It is not finished. Do not send it again: follow it with app_get_command."
    return {
        "command_id": command.pk,
        "client": command.client,
        "status": command.status,
        "reply": command.reply,
        "message": advice if command.status in Command.OPEN else command.message,
    }


def _ready(app_id: int, client: str, now: datetime) -> QuerySet[InstanceCommand]:
    return InstanceCommand.objects.filter(app_id=app_id, client=client, status=Status.READY, expire_time__gt=now)


def any_ready(app: App, client: str) -> Condition:
    return Condition(
        lambda: _first_ready(app_id=app.pk, client=client, now=timezone.now()),
        [NEW_INSTANCE_COMMAND.topic(app.pk, client)],
    )


@prepared
def _first_ready(*, app_id: int, client: str, now: datetime) -> QuerySet[InstanceCommand, int]:
    return _ready(app_id, client, now).values_list("pk", flat=True)[:1]


def hand_out(app: App, client: str) -> list[InstanceCommand]:
    """The instance's waiting commands, each to one poll only, and only if its sender still has the right."""
    handed = []
    for command in _ready(app.pk, client, timezone.now()).select_related("app__project").order_by("pk"):
        ready = _ready(app.pk, client, timezone.now()).filter(pk=command.pk)
        try:
            recheck(command.auth, AffectedResources(granted=[command.app], touched=_nodes_of(app)))
        except Failure as refusal:
            _end(ready, Status.CANCELLED, message=f"It was not delivered: {refusal.message}")
        else:
            if ready.update(status=Status.RUNNING):
                handed.append(command)
    return handed


def answer(app: App, command_id: int, *, status: Status, reply: str) -> None:
    """A late reply is taken too, since it says what really happened."""
    rows = InstanceCommand.objects.filter(app=app, pk=command_id)
    unanswered = rows.filter(status__in=[Status.RUNNING, Status.UNKNOWN])
    if _end(unanswered, status, reply=_fit(reply), message="", end_audited=False):
        return
    current = rows.values_list("status", flat=True).first()
    if current is None:
        raise NotFound(f"This app has no command {command_id}.")
    raise Failed(f"Command {command_id} is {current}, so it takes no reply.")


def expire_overdue(commands: QuerySet[InstanceCommand]) -> None:
    overdue = commands.filter(expire_time__lte=timezone.now())
    if overdue.filter(status__in=Command.OPEN).exists():
        _end(overdue.filter(status=Status.READY), Status.EXPIRED, message="It expired before the instance fetched it.")
        _end(
            overdue.filter(status=Status.RUNNING), Status.UNKNOWN, message="It was fetched, but no reply came in time."
        )


def _nodes_of(app: App) -> list[Node]:
    """An instance that polls does not say where it runs, so it may be on any node that runs an install."""
    return list(Node.objects.filter(enable=True, pk__in=app.instances.values("node")).select_related("project"))


def _end(commands: QuerySet[InstanceCommand], status: Status, **outcome: object) -> int:
    return commands.update(status=status, finished_time=timezone.now(), **outcome)


def _fit(reply: str) -> str:
    """Masked before it is cut, or the cut could leave half a secret that the masker no longer knows."""
    masked, limit = current_masker().text(storable(reply)).encode(), settings.STARDUST_OUTPUT_BYTES
    cut = f"\n[cut at {limit} of {len(masked)} bytes (STARDUST_OUTPUT_BYTES)]" if len(masked) > limit else ""
    return masked[:limit].decode(errors="ignore") + cut
