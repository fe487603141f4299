"""The audit record of one tool call, filled in as the call goes."""

import json
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import Error as DatabaseError
from django.utils import timezone

from stardust_mcp.access.principal import Principal
from stardust_mcp.audit import writer
from stardust_mcp.audit.changes import join_resources
from stardust_mcp.audit.models import Outcome
from stardust_mcp.audit.record import Record, short_name
from stardust_mcp.core.masking import MASK, Masker
from stardust_mcp.core.secret_values import masker_at
from stardust_mcp.protocol.failures import Failed, Failure, Forbidden, InvalidParams, NotFound, TimedOut
from stardust_mcp.protocol.tools import DataResult, SummaryResult, ToolCall

_OUTCOMES = {
    Forbidden.code: Outcome.DENIED,
    InvalidParams.code: Outcome.INVALID,
    NotFound.code: Outcome.INVALID,
    TimedOut.code: Outcome.TIMEOUT,
}
_SETTLING = 60  # seconds past its deadline before a call that left no outcome is sealed as unknown


@dataclass(frozen=True, slots=True)
class Caller:
    token: Principal
    address: str
    user_agent: str
    base_url: str


class AuditRecorder:
    def __init__(self, caller: Caller, call: ToolCall) -> None:
        token = caller.token
        self.masker: Masker = masker_at(token.secrets_stamp)
        self.arguments = call.arguments  # replaced by the coerced ones once they are accepted
        self.changes = False
        self._labels: list[str] = []
        self._began = time.monotonic()
        self._record = Record(
            actor_kind="token",
            actor_name=token.name,
            token_id=token.id,
            tool=short_name(call.name, self.masker),
            caller_ip=caller.address,
            user_agent=short_name(caller.user_agent, self.masker),
            client_name=short_name(call.client_name, self.masker) or token.last_client,
        )

    def note_action(self, name: str) -> None:
        self._record.action = short_name(name, self.masker)

    def note_resources(self, labels: Iterable[str]) -> None:
        self._labels += labels

    def note_approver(self, name: str) -> None:
        self._record.approver = name

    def record_intent(self, deadline: float) -> None:
        """Before a change. If the process dies, this row stays, and says unknown."""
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
        data = masked.data or {}
        if isinstance(masked, SummaryResult):
            problem = "" if masked.ok else masked.summary
        else:
            problem = _problem_in(data) if masked.is_error else ""
        if self.changes:
            code = data.get("exit_code", data.get("exitCode"))
            self._record.exit_code = code if isinstance(code, int) and abs(code) < 2**31 else None
            self._record.set_output(_output_in(data))
        self._finish(_outcome_of(data) if problem else Outcome.OK, problem)

    def record_failure(self, failure: Failure) -> None:
        self._finish(_OUTCOMES.get(failure.code, Outcome.FAILED), failure.message)

    def _finish(self, outcome: Outcome, error: str) -> None:
        self._fill()
        self._record.outcome = outcome.value
        self._record.set_error(error, self.masker)
        self._record.duration_ms = round((time.monotonic() - self._began) * 1000)
        writer.write(self._record)

    def _fill(self) -> None:
        self._record.set_arguments(self.arguments or {}, self.masker, whole=self.changes)
        self._record.resources = join_resources(self._labels)


def concealed(params: object, secret_params: Sequence[str]) -> object:
    """The parameters without the values of the secret ones, which the masker cannot know before they are stored."""
    if not secret_params:
        return params
    if not isinstance(params, dict):
        return MASK
    return {
        name: (dict.fromkeys(value, MASK) if isinstance(value, dict) else MASK) if name in secret_params else value
        for name, value in params.items()
    }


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
