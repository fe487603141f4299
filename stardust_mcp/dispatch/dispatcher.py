"""The steps of every call: validate, authorize, hold for approval, record intent, run under a deadline."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace

from stardust_mcp.access import approvals, authorization
from stardust_mcp.access.context import AffectedResources, AuthContext
from stardust_mcp.access.resource import Resource
from stardust_mcp.access.scope import Level
from stardust_mcp.core.waiting import waiting_slot
from stardust_mcp.dispatch import deadline
from stardust_mcp.dispatch.recorder import AuditRecorder, Caller, concealed
from stardust_mcp.protocol.failures import Forbidden
from stardust_mcp.protocol.tools import DataResult, SummaryResult
from stardust_mcp.sdk import Action, Call, Escalate, Need, Params


def invoke(
    caller: Caller,
    recorder: AuditRecorder,
    action: Action,
    arguments: object,
    *,
    note: Callable[[object], object],
    reason: str = "",
) -> DataResult | SummaryResult:
    """`note` puts the parameters back into the tool's own arguments, for the audit."""
    recorder.note_action(action.name)
    authorization.require_action(caller.token, action.name, action.module)
    params = action.parameters.accept(arguments, names=[need.field for need in action.needs])

    def attempt(level: Level) -> DataResult | SummaryResult:
        recorder.changes = level > Level.READ
        try:
            call = _authorize(caller, recorder, action, params, level)
        finally:
            recorder.arguments = note(concealed(params, action.secret_params))
        return _run(caller, recorder, action, call, reason)

    try:
        return attempt(action.level_for(params))
    except Escalate as higher:
        try:
            return attempt(higher.level)
        except Forbidden as refusal:
            raise type(refusal)(f"{higher} {refusal.message}", **refusal.details) from None


def _authorize(caller: Caller, recorder: AuditRecorder, action: Action, params: Params, level: Level) -> Call:
    token = caller.token
    call = Call(params, AuthContext(token.actor, action.name, action.module, level), token.scope, caller.base_url)
    granted: list[Resource] = []
    for need in action.needs:
        if need.field in params:
            call.found[need.field] = rows = list(_resolve(call, need, recorder))
            recorder.note_resources(row.label for row in rows)
            granted += [] if need.within else rows
    authorization.require_level(token.scope, level)
    further = action.affects(call)
    authorization.require_grants(token.scope, level, further.granted)
    call.affected = AffectedResources([*granted, *further.granted], further.touched, further.resolved)
    recorder.note_resources(row.label for row in further.resources)
    authorization.check_gates(level, call.affected)
    return call


def _resolve(call: Call, need: Need, recorder: AuditRecorder) -> Sequence[Resource]:
    scope, level, given = call.scope, call.auth.level, call.params[need.field]
    if need.select:
        try:
            rows = need.select(call)
        except Forbidden:
            recorder.note_resources(authorization.labels_of(need.model, given) if isinstance(given, int | str) else ())
            raise
        recorder.note_resources(row.label for row in rows)
        authorization.require_grants(scope, level, rows)
        return rows
    rows = []
    known = authorization.covered_among(scope, need.model, given, level) if isinstance(given, list) else {}
    for reference in given if isinstance(given, list) else [given]:
        try:
            if need.within:
                rows.append(authorization.find_within(need.within(call), reference))
            else:
                rows.append(known.get(reference) or authorization.find(scope, need.model, reference, level))
        except Forbidden:
            recorder.note_resources(authorization.labels_of(need.model, reference))
            raise
    # From here on a name is its id, so that an approval and the audit speak of one row for good.
    call.params[need.field] = [row.pk for row in rows] if isinstance(given, list) else rows[0].pk
    return rows


def _run(
    caller: Caller, recorder: AuditRecorder, action: Action, call: Call, reason: str
) -> DataResult | SummaryResult:
    level, wait = call.auth.level, action.wait_seconds(call.params)
    seconds = deadline.seconds_for(wait, call.affected)
    with ExitStack() as held:
        if wait:  # before the approval, which a busy server must not use up
            held.enter_context(waiting_slot(f"token-{caller.token.id}"))
        if authorization.needs_approval(level, call.affected, caller.token.approval):
            approval = approvals.claim(call.auth, call.params, call.affected, base_url=caller.base_url, reason=reason)
            call.auth = replace(call.auth, approval_id=approval.pk)
            recorder.note_approver(approval.decided_by)
            recorder.note_resources([approval.label])
        if level > Level.READ:
            recorder.record_intent(seconds)
        result = deadline.run(action, call, seconds, held.pop_all())
    return DataResult(result) if isinstance(result, dict) else result
