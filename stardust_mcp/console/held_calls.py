"""What a request for approval asks for, as the approval page and the command line show it."""

from dataclasses import dataclass
from typing import Any

from stardust_mcp.access.models import Approval
from stardust_mcp.core.masking import MASK
from stardust_mcp.core.previews import CallPreview
from stardust_mcp.dispatch import registry

_PLAN_ACTION = "plan_submit"


@dataclass(frozen=True)
class HeldCall:
    """The one call of a request, or a step of its plan."""

    number: int | None  # of a step
    action: str
    arguments: dict[str, Any]  # without the values of a runbook's secret parameters
    resolved: dict[str, Any]
    targets: list[str]  # the labels of a step's own
    expect: dict[str, Any] | None
    preview: CallPreview | None  # 0.1 stored none, and none is made for a call by someone who may approve it

    @property
    def concealed_arguments(self) -> dict[str, Any]:
        """Also without what its action keeps out of the audit, such as config values and an upload's content."""
        action = registry.actions.get(self.action)
        concealed = action.conceal(self.arguments) if action else self.arguments
        return concealed if isinstance(concealed, dict) else dict.fromkeys(self.arguments, MASK)

    @property
    def repeats_after_revert(self) -> bool:
        action = registry.actions.get(self.action)
        return bool(self.number and action and action.repeats_after_revert(self.arguments))

    @property
    def has_preview(self) -> bool:
        """An action without one gets only this summary, and at most the reason as a part."""
        return self.preview is not None and self.preview.summary != f"Run {self.action}"

    @property
    def preview_masks_something_new(self) -> bool:
        """Whether the approver would miss part of what is run or written. What a diff keeps or removes is neither."""
        return any(
            MASK in line and (part.format != "diff" or line.startswith("+"))
            for part in (self.preview.parts if self.preview else ())
            for line in part.text.split("\n")
        )


def kind_of(approval: Approval) -> str:
    return "window" if approval.window_minutes else "plan" if approval.auth_action == _PLAN_ACTION else "call"


def headline(approval: Approval) -> str:
    """It has none of the caller's words."""
    wish = {
        "call": f"to run {approval.auth_action}",
        "plan": "to run a plan",
        "window": f"for {approval.window_minutes} min without approvals",
    }
    verb = "asks" if approval.state == Approval.Status.PENDING else "asked"
    return f"{approval.actor_name} {verb} {wish[kind_of(approval)]}"


def effect_of_approving(approval: Approval) -> str:
    if approval.window_minutes:
        return f"The window is open for {approval.window_minutes} min."
    if approval.runs_when_approved or kind_of(approval) == "plan":
        return "It runs by itself."
    return "The same call, repeated, now runs once."


def calls_of(approval: Approval) -> list[HeldCall]:
    request = approval.request
    arguments, resolved = request.get("arguments", {}), request.get("resolved", {})
    previews = dict(enumerate(map(CallPreview.from_dict, approval.previews.get("calls", ())), 1))
    if kind_of(approval) != "plan":
        shown = _without_secrets(arguments, resolved)
        return [HeldCall(None, approval.auth_action, shown, resolved, [], None, previews.get(1))]
    calls = []
    for number, step in enumerate(arguments["steps"], 1):
        basis = dict(resolved[f"Step {number} ({step['action']})"])
        targets, shown = basis.pop("targets"), _without_secrets(step["params"], basis)
        calls.append(HeldCall(number, step["action"], shown, basis, targets, step["expect"], previews.get(number)))
    return calls


def arguments_of(approval: Approval) -> dict[str, Any]:
    """In the shape in which they were sent, without the values of runbooks' secret parameters."""
    calls = calls_of(approval)
    if kind_of(approval) != "plan":
        return calls[0].arguments
    steps = [{"action": call.action, "params": call.arguments, "expect": call.expect} for call in calls]
    return approval.request["arguments"] | {"steps": steps}


def _without_secrets(arguments: dict[str, Any], resolved: dict[str, Any]) -> dict[str, Any]:
    return {name: MASK if name in resolved.get("secret_params", ()) else value for name, value in arguments.items()}
