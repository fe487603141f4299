"""The steps of every call, whether a token, a person, a webhook or the platform itself makes it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from django.db import Error as DatabaseError

from stardust_mcp.access import approvals, authorization
from stardust_mcp.access.context import AffectedResources, AuthContext
from stardust_mcp.access.principal import Principal
from stardust_mcp.access.resource import Resource
from stardust_mcp.access.scope import MANAGE, Level
from stardust_mcp.audit.labels import label_of
from stardust_mcp.audit.models import Kind
from stardust_mcp.audit.recorder import AuditRecorder
from stardust_mcp.core.waiting import waiting_slot
from stardust_mcp.dispatch import deadline, needs, replies, visible_actions, work
from stardust_mcp.dispatch.action import BaseAction, Escalate
from stardust_mcp.dispatch.call import BaseCall, Params
from stardust_mcp.protocol.crashes import as_failure
from stardust_mcp.protocol.failures import Failure, Forbidden, InvalidParams, TimedOut
from stardust_mcp.protocol.tools import DataResult, SummaryResult


@dataclass(frozen=True, slots=True)
class Caller:
    principal: Principal
    base_url: str = ""
    repeats_when_approved: bool = True  # False for a person, whose held call the worker repeats
    approved_level: Level | None = None  # set for that repeat, which may do only what was approved


def dispatch(
    caller: Caller,
    name: str,
    arguments: Any,
    *,
    reason: str = "",
    recorder: AuditRecorder | None = None,
    trusted: bool = False,
) -> DataResult | SummaryResult:
    """Runs an action, or raises a masked Failure. Either way, the call is in the audit.

    `trusted` arguments are made by our own entry point, and may hold what the action's schema offers to no caller.
    """
    recorder = recorder or AuditRecorder(caller.principal.actor, Kind.CHANGE)
    with recording_failure(recorder, name):
        recorder.note_action(name)
        action = visible_actions.find(caller.principal, name)
        recorder.note_params(replies.concealed(arguments or {}, action.secret_params))
        if not action.follows_up:
            authorization.require_action(caller.principal, action.name, action.module)
        names = [need.field for need in action.needs]
        params = dict(arguments) if trusted else action.parameters.accept(arguments, names=names)
        level = max(action.level_for(params), caller.approved_level or Level.READ)
        if level > Level.READ and not trusted:
            _refuse_blank_selectors(action, arguments, params)
        try:
            result = _attempt(caller, recorder, action, params, level, reason)
        except Escalate as higher:
            try:
                result = _attempt(caller, recorder, action, params, higher.level, reason)
            except Forbidden as refusal:
                raise type(refusal)(f"{higher} {refusal.message}", **refusal.details) from None
    recorder.record_result(result)
    return result


def _attempt(
    caller: Caller, recorder: AuditRecorder, action: BaseAction[Any], params: Params, level: Level, reason: str
) -> DataResult | SummaryResult:
    principal = caller.principal.for_action(action.name)
    auth = AuthContext(principal.actor, action.name, action.module, level, reason=reason)
    call: BaseCall = action.call_class(params, auth, principal.scope, caller.base_url)
    recorder.changes = level > Level.READ

    # Authorize: first each id, so that the action works out what it affects only from rows that the caller may use.
    try:
        named = needs.resolve(call, action.needs, recorder)
    finally:
        recorder.note_params(replies.concealed(params, action.secret_params))
    if action.follows_up and authorization.are_own_requests(auth.actor, named):
        principal = replace(principal, actions=action.name, server_actions=action.name)
    authorization.require_level(call.scope, level)
    call.auth = replace(auth, manages=_manages(call, named))
    further = action.affects(call)
    authorization.require_grants(call.scope, level, further.granted)
    call.affected = AffectedResources([*named, *further.granted], further.touched, further.resolved)
    recorder.note_rows(further.resources)
    needs_approval = authorization.authorize(principal, auth, call.affected, grants_checked=True)
    if needs_approval or caller.approved_level:
        call.affected = _as_shown_for_approval(action, call)

    wait = action.wait_seconds(params)
    seconds = deadline.seconds_for(wait, call.affected)
    with ExitStack() as held:
        if wait:  # before the approval, which a busy server must not use up
            held.enter_context(waiting_slot(f"{auth.actor.kind}-{auth.actor.id}"))
        if needs_approval or caller.approved_level:
            approval = approvals.claim(
                principal,
                auth,
                params,
                call.affected,
                base_url=caller.base_url,
                reason=reason,
                runs_when_approved=not caller.repeats_when_approved,
                unattended=caller.approved_level is not None,
            )
            call.auth = replace(call.auth, approval_id=approval.pk)
            recorder.note_approver(approval.decided_by)
            recorder.note_labels([approval.label])
        if level > Level.READ:
            recorder.record_intent(seconds)
        return _run(action, call, recorder, seconds, held.pop_all())


def _refuse_blank_selectors(action: BaseAction[Any], arguments: object, params: Params) -> None:
    blanks = action.parameters.blanks(arguments)
    for name in action.selectors(params):
        if name in blanks:
            message = f"'{name}' is empty, and without it this would change more. Leave it out if that is meant."
            raise InvalidParams(message, field=name)


def _as_shown_for_approval(action: BaseAction[Any], call: BaseCall) -> AffectedResources:
    if approvals.was_asked(call.auth, call.params, call.affected):  # 0.1 asked without the rest, and that still holds
        return call.affected
    return replace(call.affected, resolved={**call.affected.resolved, **action.resolve_for_approval(call)})


def _run(
    action: BaseAction[Any], call: BaseCall, recorder: AuditRecorder, seconds: float, held: ExitStack
) -> DataResult | SummaryResult:
    """The masked result. Once work is accepted, whatever else goes wrong, the caller gets its id."""
    try:
        returned = deadline.run(action, call, seconds, held, recorder.ref)
        recorder.note_rows(call.audited)
        result = replies.masked(DataResult(returned) if isinstance(returned, dict) else returned, recorder.masker)
    except Exception as error:
        if not call.accepted:
            raise
        receipt = work.receipt_for(call.accepted, _failure_of(error, action.name, recorder).message)
        return DataResult(receipt, is_error=not isinstance(error, DatabaseError | TimedOut))
    finally:
        recorder.note_labels(map(label_of, call.accepted))
    work.note_ends_reported(call.accepted, call.auth.actor)
    return result


def _manages(call: BaseCall, rows: Sequence[Resource]) -> bool:
    managed = (type(row).restrict(call.scope, MANAGE).filter(pk=row.pk).exists() for row in rows)
    return call.scope.highest >= MANAGE and all(managed)


@contextmanager
def recording_failure(recorder: AuditRecorder, doing: str) -> Iterator[None]:
    """Whatever goes wrong inside leaves as a masked Failure, and is the call's outcome in the audit."""
    try:
        yield
    except Exception as error:
        failure = _failure_of(error, doing, recorder)
        recorder.record_failure(failure)
        raise failure from None


def _failure_of(error: Exception, doing: str, recorder: AuditRecorder) -> Failure:
    told = "The server's database failed" if isinstance(error, DatabaseError) else "An unexpected error occurred"
    return replies.masked_failure(as_failure(error, doing, told=told), recorder.masker)
