"""The steps of every call, whether a token, a person, a webhook or the platform itself makes it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from django.db import Error as DatabaseError

from stardust_mcp.access import authorization, windows
from stardust_mcp.access.context import AffectedResources, AuthContext
from stardust_mcp.access.resource import Resource
from stardust_mcp.access.scope import MANAGE, Level
from stardust_mcp.audit.labels import label_of
from stardust_mcp.audit.models import Kind
from stardust_mcp.audit.recorder import AuditRecorder
from stardust_mcp.dispatch import deadline, holding, needs, replies, visible_actions, waits, work
from stardust_mcp.dispatch.action import BaseAction, Escalate, Wait
from stardust_mcp.dispatch.call import BaseCall, Params
from stardust_mcp.dispatch.caller import AuthorizedCall
from stardust_mcp.dispatch.caller import Caller as Caller
from stardust_mcp.protocol.crashes import as_failure
from stardust_mcp.protocol.failures import Failure, Forbidden, InvalidParams, TimedOut
from stardust_mcp.protocol.resumable import Resumable, finish
from stardust_mcp.protocol.tools import DataResult, SummaryResult

T = TypeVar("T")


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
    return finish(dispatch_resumable(caller, name, arguments, recorder, reason=reason, trusted=trusted))


def dispatch_resumable(
    caller: Caller, name: str, arguments: Any, recorder: AuditRecorder, *, reason: str = "", trusted: bool = False
) -> Resumable[DataResult | SummaryResult]:
    """As `dispatch`, for a caller whose waits are parked."""
    with recording_failure(recorder, name):
        action, params, level = _validate(caller, recorder, name, arguments, trusted=trusted)
        try:
            result = yield from _attempt(caller, recorder, action, params, level, reason)
        except Escalate as higher:
            with _explained_by(higher):
                result = yield from _attempt(caller, recorder, action, params, higher.level, reason)
    recorder.record_result(result)
    return result


def check(caller: Caller, name: str, arguments: Any, recorder: AuditRecorder, then: Callable[[AuthorizedCall], T]) -> T:
    """Validates and authorizes a call as `dispatch` does, but hands it to `then` instead of running it.

    Only a refusal is in the audit.
    """
    with recording_failure(recorder, name):
        action, params, level = _validate(caller, recorder, name, arguments)
        try:
            return then(_authorize(caller, recorder, action, params, level, ""))
        except Escalate as higher:
            with _explained_by(higher):
                return then(_authorize(caller, recorder, action, params, higher.level, ""))


def _validate(
    caller: Caller, recorder: AuditRecorder, name: str, arguments: Any, *, trusted: bool = False
) -> tuple[BaseAction[Any], Params, Level]:
    recorder.note_action(name)
    action = visible_actions.find(caller.principal, name)
    recorder.note_params(action.conceal(arguments or {}))
    if not action.follows_up:
        authorization.require_action(caller.principal, action.name, action.module)
    names = [need.field for need in action.needs]
    params = dict(arguments) if trusted else action.parameters.accept(arguments, names=names)
    level = max(action.level_for(params), caller.approved_level or Level.READ)
    if level > Level.READ and not trusted:
        _refuse_blank_selectors(action, arguments, params)
    return action, params, level


@contextmanager
def _explained_by(escalation: Escalate) -> Iterator[None]:
    try:
        yield
    except Forbidden as refusal:
        raise type(refusal)(f"{escalation} {refusal.message}", **refusal.details) from None


def _attempt(
    caller: Caller, recorder: AuditRecorder, action: BaseAction[Any], params: Params, level: Level, reason: str
) -> Resumable[DataResult | SummaryResult]:
    authorized = _authorize(caller, recorder, action, params, level, reason)
    call, step = authorized.call, caller.plan_step
    if authorized.needs_approval or caller.approved_level:
        holding.resolve_further(authorized)

    parked = action.parked_seconds(params)
    seconds = deadline.seconds_for(action.wait_seconds(params) - parked, call.affected)
    with ExitStack() as for_wait, ExitStack() as for_run:
        if not step:  # before the approval, which a busy server must not use up
            waits.take_slots(caller, authorized, for_run, for_wait)
        if approval := holding.require_approval(caller, authorized):
            call.auth = replace(call.auth, approval_id=approval.pk)
            recorder.note_approver(approval.decided_by, approval.pk if approval.window_minutes else None)
            recorder.note_labels([approval.label])
        if step:
            step.begin(authorized)
        if level > Level.READ:
            recorder.record_intent(seconds + parked)
        return (yield from _run(caller, authorized, recorder, seconds, for_run.pop_all()))


def _authorize(
    caller: Caller, recorder: AuditRecorder, action: BaseAction[Any], params: Params, level: Level, reason: str
) -> AuthorizedCall:
    principal, step_id = caller.principal.for_action(action.name), caller.plan_step.id if caller.plan_step else None
    auth = AuthContext(principal.actor, action.name, action.module, level, reason=reason, plan_step_id=step_id)
    call: BaseCall = action.call_class(params, auth, principal.scope, caller.base_url)
    call.in_plan, call.earlier_steps = caller.earlier_steps is not None, caller.earlier_steps or ()
    recorder.changes = level > Level.READ

    # First each id, so that the action works out what it affects only from rows that the caller may use.
    try:
        named = needs.resolve(call, action.needs, recorder)
    finally:
        recorder.note_params(action.conceal(params))
    if action.follows_up and authorization.are_own_requests(auth.actor, named):
        principal = replace(principal, actions=action.name, server_actions=action.name)
    authorization.require_level(call.scope, level)
    call.auth = replace(auth, manages=_manages(call, named))
    further = action.affects(call)
    authorization.require_grants(call.scope, level, further.granted)
    call.affected = AffectedResources([*named, *further.granted], further.touched, further.resolved)
    recorder.note_rows(further.resources)
    gated = authorization.authorize(principal, auth, call.affected, grants_checked=True)
    gated = gated and not action.exempt_from_approval
    window = windows.covering(auth, call.affected) if gated else None
    call.awaits_approval = gated and not window and caller.approved_level is None
    return AuthorizedCall(action, call, principal, needs_approval=gated and not window, window=window)


def _refuse_blank_selectors(action: BaseAction[Any], arguments: object, params: Params) -> None:
    blanks = action.parameters.blanks(arguments)
    for name in action.selectors(params):
        if name in blanks:
            message = f"'{name}' is empty, and without it this would change more. Leave it out if that is meant."
            raise InvalidParams(message, field=name)


def _run(
    caller: Caller, authorized: AuthorizedCall, recorder: AuditRecorder, seconds: float, held: ExitStack
) -> Resumable[DataResult | SummaryResult]:
    """The masked result. Once work is accepted, whatever else goes wrong, the caller gets its id."""
    action, call, stop = authorized.action, authorized.call, caller.cancelled
    if caller.client and call.auth.level == Level.READ:  # a change is not left half done for a lost connection
        stop = caller.client.hung_up
    try:
        returned = deadline.run(action, call, seconds, held, recorder.ref, stop)
        if isinstance(returned, Wait):
            yield from waits.wait_for(caller, authorized, returned)
        waits.authorize_again(caller, authorized, recorder)
        if isinstance(returned, Wait):
            returned.condition.refresh()
            returned = returned.then()
        recorder.note_rows(call.audited)
        result = replies.masked(DataResult(returned) if isinstance(returned, dict) else returned, recorder.masker)
    except Exception as error:
        if not call.accepted or isinstance(error, waits.RightsWithdrawn):
            raise
        receipt = work.receipt_for(call.accepted, _failure_of(error, action.name, recorder).message)
        return DataResult(receipt, is_error=not isinstance(error, DatabaseError | TimedOut))
    finally:
        recorder.note_labels(map(label_of, call.accepted))
    work.note_ends_reported(call.accepted, call.auth.actor)
    return result


def _manages(call: BaseCall, rows: Sequence[Resource]) -> bool:
    return call.scope.highest >= MANAGE and all(authorization.covers(call.scope, row, MANAGE) for row in rows)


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
