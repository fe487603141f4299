"""Builds a row of the audit in memory, and hands it over: for a call, once for its intent and once for its outcome."""

import json
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db import Error as DatabaseError
from django.db.models import Model
from django.utils import timezone

from stardust_mcp.audit import writer
from stardust_mcp.audit.labels import join_labels, join_names, label_of
from stardust_mcp.audit.models import Kind, Outcome
from stardust_mcp.audit.record import Record, short_name
from stardust_mcp.core.actor import Actor
from stardust_mcp.core.id_sets import PLATFORM, join_ids
from stardust_mcp.core.masking import Masker
from stardust_mcp.core.models import Named
from stardust_mcp.core.secret_values import current_masker
from stardust_mcp.protocol.failures import (
    ApprovalRequired,
    Failed,
    Failure,
    Forbidden,
    InvalidParams,
    NotFound,
    TimedOut,
)
from stardust_mcp.protocol.jsonrpc import UNAUTHORIZED
from stardust_mcp.protocol.tools import DataResult, SummaryResult

_OUTCOMES = {
    Forbidden.code: Outcome.DENIED,
    UNAUTHORIZED: Outcome.DENIED,
    InvalidParams.code: Outcome.INVALID,
    NotFound.code: Outcome.INVALID,
    TimedOut.code: Outcome.TIMEOUT,
}
_SETTLING = 60  # seconds past its deadline before a call that left no outcome is sealed as unknown

outcome_listeners: list[Callable[[Record, float], None]] = []  # each gets a call's record, and its seconds


class AuditRecorder:
    def __init__(self, actor: Actor, kind: Kind, masker: Masker | None = None, **origin: str) -> None:
        """`origin` is any of the record's tool, caller_ip, user_agent and client_name."""
        self.masker = masker or current_masker()
        self.arguments: object = None
        self.envelope: dict[str, Any] | None = None  # the arguments of a tool that carries the action's as `params`
        self.changes = False  # a call that changes something keeps more of its arguments, and its output
        self.default_projects: Iterable[int] = ()  # whom it concerns if it names no resource
        self._labels: list[str] = []
        self._names: dict[str, str] = {}
        self._projects: set[int] = set()
        self._runs = False
        self._began = time.monotonic()
        names: dict[str, Any] = {field: short_name(text, self.masker) for field, text in origin.items()}
        self._record = Record(
            kind=kind.value, actor_kind=actor.kind.value, actor_name=actor.name, token_id=actor.token_id, **names
        )

    @property
    def ref(self) -> str:
        return self._record.ref

    def note_action(self, name: str) -> None:
        self._record.action = short_name(name, self.masker)

    def note_params(self, params: object) -> None:
        self.arguments = params if self.envelope is None else self.envelope | {"params": params}

    def note_rows(self, rows: Iterable[Model]) -> None:
        for row in rows:
            self._labels.append(label_of(row))
            self._projects.update(getattr(row, "project_ids", [PLATFORM]))
            if isinstance(row, Named):
                self._names[label_of(row)] = row.name

    def note_labels(self, labels: Iterable[str], project_ids: Iterable[int] = ()) -> None:
        """Without their names, which whoever reads the row may have no right to know."""
        self._labels += labels
        self._projects.update(project_ids)

    def note_approver(self, name: str, window_id: int | None = None) -> None:
        self._record.approver, self._record.window_id = name, window_id

    def record_intent(self, deadline: float) -> None:
        """Before a change. If the process dies, this row stays, and says unknown."""
        self._runs = True
        self._fill()
        intent = replace(self._record, open_until=timezone.now() + timedelta(seconds=deadline + _SETTLING))
        if not settings.STARDUST_AUDIT_STRICT:
            writer.write(intent)
            return
        try:
            writer.store(intent)
        except DatabaseError:
            raise Failed("The audit cannot be written, so nothing may change (STARDUST_AUDIT_STRICT).") from None

    def record_result(self, masked: DataResult | SummaryResult) -> None:
        self._finish(*self._note_result(masked))

    def record_end(self, masked: DataResult, began: datetime, ended: datetime) -> None:
        """For work that outlived its call. Raises the database's error, so that it is tried again."""
        self._set_outcome(*self._note_result(masked), (ended - began).total_seconds())
        writer.store(replace(self._record, time=ended))

    def record_failure(self, failure: Failure) -> None:
        if isinstance(failure, ApprovalRequired):
            self._record.held = True
            if approval_id := failure.details.get("approval_id"):
                self.note_labels([f"approval:{approval_id}"])
        self._finish(_OUTCOMES.get(failure.code, Outcome.FAILED), failure.message)

    def record_in_transaction(self) -> None:
        """Raises the database's error, so that a change and its record stand or fall together."""
        self._fill()
        writer.store(replace(self._record, outcome=Outcome.OK.value))

    def _note_result(self, masked: DataResult | SummaryResult) -> tuple[Outcome, str]:
        data = masked.data or {}
        if isinstance(masked, SummaryResult):
            problem = "" if masked.ok else masked.summary
        else:
            problem = _problem_in(data) if masked.is_error else ""
        if self.changes:
            code = data.get("exit_code", data.get("exitCode"))
            self._record.exit_code = code if isinstance(code, int) and abs(code) < 2**31 else None
            self._record.set_output(_output_in(data))
        return _outcome_of(data) if problem else Outcome.OK, problem

    def _finish(self, outcome: Outcome, error: str) -> None:
        seconds = time.monotonic() - self._began
        self._set_outcome(outcome, error, seconds)
        for listener in outcome_listeners:
            listener(self._record, seconds)
        writer.write(self._record)

    def _set_outcome(self, outcome: Outcome, error: str, seconds: float) -> None:
        self._fill()
        self._record.outcome = outcome.value
        self._record.set_error(error, self.masker)
        self._record.duration_ms = min(round(seconds * 1000), 2**31 - 1)

    def _fill(self) -> None:
        self._record.set_arguments(self.arguments or {}, self.masker, whole=self.changes, runs=self._runs)
        self._record.resources = join_labels(self._labels)
        self._record.names = join_names(self._names)
        self._record.projects = join_ids(self._projects or self.default_projects)


def record_change(
    actor: Actor,
    action: str,
    details: object,
    rows: Iterable[Model] = (),
    labels: Iterable[str] = (),
    *,
    caller_ip: str = "",
) -> None:
    """For an edit of rows, which is no call. `labels` name further rows that may be gone."""
    recorder = AuditRecorder(actor, Kind.CHANGE, caller_ip=caller_ip)
    recorder.arguments, recorder.changes = details, True
    recorder.note_action(action)
    recorder.note_rows(rows)
    recorder.note_labels(labels)
    recorder.record_in_transaction()


def _outcome_of(data: dict[str, Any]) -> Outcome:
    if data.get("status") == "unknown":
        return Outcome.UNKNOWN
    return Outcome.TIMEOUT if data.get("timedOut") or data.get("status") == "expired" else Outcome.FAILED


def _problem_in(data: dict[str, Any]) -> str:
    if data.get("exit_code"):
        return f"Exit code {data['exit_code']}."
    return str(data.get("message") or data.get("status") or "The result is an error.")


def _output_in(data: dict[str, Any]) -> str:
    streams = [text for key in ("reply", "stdout", "stderr") if (text := data.get(key)) and isinstance(text, str)]
    return "\n".join(streams) or json.dumps({**data, "content": "…"} if "content" in data else data, ensure_ascii=False)
