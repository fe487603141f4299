"""The approval of an authorized call: its own, its plan's, or an access window."""

from dataclasses import replace

from stardust_mcp.access import approvals
from stardust_mcp.access.models import Approval
from stardust_mcp.access.scope import Level
from stardust_mcp.core.previews import CallPreview, Preview, PreviewPart
from stardust_mcp.core.secret_values import current_masker
from stardust_mcp.dispatch.caller import AuthorizedCall, Caller
from stardust_mcp.protocol.failures import Failure, Forbidden


def resolve_further(authorized: AuthorizedCall) -> None:
    """Adds what only a node can tell to what the call is bound to."""
    call = authorized.call
    if not approvals.was_asked(call.auth, call.params, call.affected):  # 0.1 asked without it, and that still holds
        resolved = {**call.affected.resolved, **authorized.action.resolve_for_approval(call)}
        call.affected = replace(call.affected, resolved=resolved)


def require_approval(caller: Caller, authorized: AuthorizedCall) -> Approval | None:
    """The approval under which the call runs, if any. Raises ApprovalRequired or Forbidden if it lacks one."""
    call = authorized.call
    if step := caller.plan_step:
        as_approved = replace(call.auth, approval_id=step.approval_id)
        at_approved_level = call.auth.level == caller.approved_level
        if authorized.needs_approval and not (
            at_approved_level and approvals.still_holds(authorized.principal, as_approved, call.affected)
        ):
            raise Forbidden(f"It now needs an approval at level {call.auth.level.label}, which the plan does not have.")
        return Approval.objects.filter(pk=step.approval_id or 0).first() or authorized.window
    if not (authorized.needs_approval or caller.approved_level):
        return authorized.window
    request = approvals.Request(
        call.auth,
        call.params,
        call.affected,
        caller.base_url,
        previews=lambda: [preview(authorized)],
        runs_when_approved=not caller.repeats_when_approved,
    )
    return approvals.claim(authorized.principal, request, unattended=caller.approved_level is not None)


def preview(authorized: AuthorizedCall) -> CallPreview:
    """A preview that cannot be made, as of a node that is down, is no reason to refuse the call."""
    action, call, masked = authorized.action, authorized.call, current_masker().text
    try:
        shown = action.preview_change(call)
    except Failure as failure:
        shown = Preview(f"Run {action.name}", [PreviewPart("There is no preview", failure.message)])
    shown = shown or Preview(f"Run {action.name}")
    return CallPreview(
        action.name,
        call.auth.level.label,
        masked(shown.summary),
        [replace(part, title=masked(part.title), text=masked(part.text)) for part in shown.parts],
        revertible=shown.revertible or call.auth.level == Level.READ,
    )
