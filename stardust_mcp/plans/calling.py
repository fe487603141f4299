"""Runs one step of a plan through the dispatcher, to its end."""

import json
import threading
from collections.abc import Callable, Sequence
from typing import Any

from stardust_mcp.access import principal
from stardust_mcp.core.actor import Actor
from stardust_mcp.core.addresses import public_url
from stardust_mcp.core.masking import MASK, Verbatim
from stardust_mcp.core.secret_values import current_masker
from stardust_mcp.core.text import storable
from stardust_mcp.dispatch import replies
from stardust_mcp.dispatch.call import EarlierStep
from stardust_mcp.dispatch.caller import AuthorizedCall, Caller, PlanStep
from stardust_mcp.dispatch.dispatcher import dispatch, recording_failure
from stardust_mcp.jobs.context import StepContext
from stardust_mcp.plans import following
from stardust_mcp.plans.steps import PlannedStep, recorder_for
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.protocol.tools import DataResult

MAX_RESULT_BYTES = 64 * 1024


def call_to_end(
    context: StepContext,
    actor: Actor,
    planned: PlannedStep,
    *,
    begin: Callable[[AuthorizedCall], None],
    earlier: Sequence[EarlierStep] = (),
    shutdown: threading.Event,
) -> dict[str, Any]:
    """Stores and returns the masked result, or raises a Failure. Nothing that the call submitted is left running."""
    plan, recorder = context.job, recorder_for(actor, context.job.pk)
    recorder.note_action(planned.action)
    with recording_failure(recorder, planned.action):
        who = principal.load(actor)
    begun: list[AuthorizedCall] = []

    def note_begin(authorized: AuthorizedCall) -> None:
        begin(authorized)
        begun.append(authorized)

    caller = Caller(
        who,
        public_url(),
        approved_level=planned.level,
        plan_step=PlanStep(context.step.pk, plan.auth_approval, note_begin),
        earlier_steps=earlier,
        cancelled=context.cancelled,
    )
    reason = plan.spec["reason"] or plan.title
    try:
        result = replies.as_data(dispatch(caller, planned.action, planned.params, reason=reason, recorder=recorder))
        action, accepted = begun[-1].action, begun[-1].call.accepted
        if any(row.is_open for row in accepted):
            if not following.wait_for_end(accepted, context.cancelled):
                raise Failed("It was stopped before its end.")
            result = replies.as_data(replies.masked(action.result_at_end(result, accepted), current_masker()))
    finally:
        following.stop(context.step, shutdown)
    data: dict[str, Any] = _as_json(result.data)
    context.save(result={"data": shortened(data, MAX_RESULT_BYTES), "is_error": result.is_error})
    if result.is_error:
        raise Failed(_problem_in(result))
    return data


def shortened(data: dict[str, Any], max_bytes: int) -> dict[str, Any]:
    """Without its largest values, which `left_out` then names."""
    sizes = {name: len(json.dumps({name: value})) for name, value in data.items()}
    left_out = []
    while sum(sizes.values()) > max_bytes:
        left_out.append(max(sizes, key=sizes.__getitem__))
        del sizes[left_out[-1]]
    kept = {name: data[name] for name in sizes}
    return kept | {"left_out": [*kept.get("left_out", ()), *left_out]} if left_out else kept


def _as_json(value: Any) -> Any:
    if isinstance(value, Verbatim):  # not masked, so it is not stored
        return MASK
    if isinstance(value, dict):
        return {storable(str(name)): _as_json(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_as_json, value))
    return value if value is None or isinstance(value, int | float) else storable(str(value))


def _problem_in(result: DataResult) -> str:
    data = result.data
    if data.get("exit_code"):
        return f"Exit code {data['exit_code']}."
    return str(data.get("message") or data.get("summary") or "Its result is an error.")
