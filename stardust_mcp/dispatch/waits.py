"""Calls that wait: the slots that they hold, the wait itself, and the caller's rights once it is over."""

from contextlib import AbstractContextManager, ExitStack

from stardust_mcp.access import authorization
from stardust_mcp.audit.recorder import AuditRecorder
from stardust_mcp.core.parking import park, parking_slot
from stardust_mcp.core.secret_values import current_masker
from stardust_mcp.core.waiting import wait_until, waiting_slot
from stardust_mcp.dispatch.action import Wait
from stardust_mcp.dispatch.caller import AuthorizedCall, Caller
from stardust_mcp.protocol.failures import Busy, Failure, Forbidden
from stardust_mcp.protocol.resumable import Resumable

_SHUTDOWN_GRACE = 20  # seconds for which a call still follows the work that it has submitted


class RightsWithdrawn(Forbidden):
    """The caller gets nothing, not even the status of what it has submitted."""


def take_slots(caller: Caller, authorized: AuthorizedCall, for_run: ExitStack, for_wait: ExitStack) -> None:
    """Raises Busy if a cap is reached. `for_run` is held until `run` returns, and `for_wait` until the call ends."""
    action, params, actor = authorized.action, authorized.call.params, authorized.call.auth.actor
    name, parked = f"{actor.kind}-{actor.id}", action.parked_seconds(params)

    def take(held: ExitStack, slot: AbstractContextManager[None]) -> None:
        try:
            held.enter_context(slot)
        except Busy:
            if not action.is_urgent(params):
                raise

    if parked and not caller.client:
        take(for_wait, waiting_slot(name))
        return
    if parked:
        take(for_wait, parking_slot(name))
    if action.wait_seconds(params) > parked:
        take(for_run, waiting_slot(name))


def wait_for(caller: Caller, authorized: AuthorizedCall, wait: Wait) -> Resumable[None]:
    call = authorized.call
    if seconds := call.params.get("timeout"):
        call.has_waited = True
        if caller.client:
            yield from park(wait.condition, seconds, caller.client, grace=_SHUTDOWN_GRACE if call.accepted else 0)
        else:
            wait_until(wait.condition.is_met, seconds, caller.cancelled)


def authorize_again(caller: Caller, authorized: AuthorizedCall, recorder: AuditRecorder) -> None:
    """Rights may have been withdrawn during a wait, and secrets stored."""
    action, call = authorized.action, authorized.call
    if not (call.has_waited and caller.authenticate_again):
        return
    try:
        principal = caller.authenticate_again().for_action(action.name)
        if not (action.follows_up and authorization.are_own_requests(call.auth.actor, call.affected.granted)):
            authorization.require_action(principal, action.name, action.module)
        authorization.require_grants(principal.scope, call.auth.level, call.affected.granted)
    except Failure as refusal:
        submitted = " What it had submitted was accepted before that." if call.accepted else ""
        message = f"{refusal.message} That changed while this call waited, so it gets no result.{submitted}"
        raise RightsWithdrawn(message) from None
    call.scope, recorder.masker = principal.scope, current_masker()
