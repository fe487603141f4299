"""Commands and jobs, which go on after the call that sent them."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, ClassVar, Self

from django.db import models, transaction
from django.dispatch import receiver
from django.utils import timezone

from stardust_mcp.access.models import Requested, Token
from stardust_mcp.access.signals import token_reset
from stardust_mcp.audit.models import Kind
from stardust_mcp.audit.recorder import AuditRecorder
from stardust_mcp.core.actor import Actor, ActorKind, current_actor
from stardust_mcp.core.outages import best_effort
from stardust_mcp.protocol.tools import DataResult

_LEFT_TO_THE_CALL = timedelta(seconds=2)  # a call that still waits sees the end within this time


class Work(Requested):
    """A subclass has a `status`, a `finished_time` and a `plan_step_id`."""

    OPEN: ClassVar[tuple[str, ...]]  # the statuses of unfinished work
    followed_with: ClassVar[str]  # the action that waits for it

    end_audited = models.BooleanField(default=False, db_default=True, db_index=True, editable=False)

    class Meta:
        abstract = True

    @property
    def is_open(self) -> bool:
        return bool(self.receipt["status"] in self.OPEN)

    @property
    def receipt(self) -> dict[str, Any]:
        """Its id and status, under the keys that its results use. It needs no query."""
        raise NotImplementedError

    @property
    def end(self) -> DataResult:
        """How it ended, masked, for the audit."""
        raise NotImplementedError

    @property
    def result(self) -> DataResult:
        """How it ended, under the keys of the call that submitted it."""
        return self.end

    @property
    def acts_on(self) -> Sequence[models.Model]:
        raise NotImplementedError

    @classmethod
    def withdraw(cls, rows: models.QuerySet[Self], by: str) -> None:
        """Keeps whatever has not begun from beginning."""
        raise NotImplementedError


def submitted_by_step(step_id: int) -> list[Work]:
    """The jobs and commands of a plan's step."""
    kinds: list[Any] = Work.__subclasses__()
    return [row for model in kinds for row in model.objects.filter(plan_step_id=step_id).order_by("pk")]


def receipt_for(accepted: Sequence[Work], problem: str) -> dict[str, Any]:
    """The answer of a call that could not follow its work to the end."""
    advice = (
        "But it was accepted, and its status here is the last that was seen. "
        f"Do not send it again: follow it with {accepted[0].followed_with}."
    )
    several = {"instances": [row.receipt for row in accepted]} if len(accepted) > 1 else {}
    return accepted[0].receipt | several | {"message": f"{problem} {advice}"}


def note_ends_reported(accepted: Sequence[Work], actor: Actor) -> None:
    """The call's own row of the audit has these ends, so they need no further one."""
    if ended := [row.pk for row in accepted if not row.is_open]:
        with best_effort():
            type(accepted[0])._default_manager.filter(Work.asked_by(actor), pk__in=ended).update(end_audited=True)


def audit_ends(model: type[Work]) -> None:
    """Writes a row for each end that no call has recorded, by whichever way it came about."""
    rows: models.QuerySet[Any] = model._default_manager.all()
    unaudited = rows.filter(end_audited__in=[False])  # SQLite uses no index for `NOT column`
    ended = unaudited.exclude(status__in=model.OPEN).exclude(finished_time__gt=timezone.now() - _LEFT_TO_THE_CALL)
    for pk in list(ended.values_list("pk", flat=True)[:50]):
        with transaction.atomic():
            if unaudited.filter(pk=pk).update(end_audited=True):
                _record_end(rows.get(pk=pk))


def _record_end(row: Any) -> None:
    recorder = AuditRecorder(row.auth.actor, Kind.END)
    recorder.arguments, recorder.changes = row.receipt, True
    recorder.note_action(row.auth_action)
    recorder.note_rows([*row.acts_on, row])
    recorder.record_end(row.end, row.create_time, row.finished_time or timezone.now())


@receiver(token_reset)
def withdraw_queued_work(token: Token, **_: Any) -> None:
    """Whoever had the old secret may have queued it."""
    sent = Work.asked_by(Actor(ActorKind.TOKEN, token.name, token.pk))
    for model in Work.__subclasses__():
        model.withdraw(model._default_manager.filter(sent), f"{current_actor().name}, who reset its token")
