from dataclasses import replace

from stardust_mcp.plans.public import (
    MAX_STEPS,
    Plan,
    Submission,
    authorize_plan,
    conceal_steps,
    describe_plan,
    describe_preview,
    plan_ended,
    preview_plan,
    submit_plan,
    unfinished_plan,
)
from stardust_mcp.sdk import (
    MASK,
    Action,
    AffectedResources,
    Call,
    DataResult,
    Level,
    Parameters,
    Params,
    Result,
    Wait,
    schema,
)

_PREVIEW_SECONDS = 60
_STEP = schema.params(
    "action",
    action=schema.text("Any action's name, but plan_submit", minLength=1, maxLength=100),
    params={"type": "object", "description": "Its parameters, as literal values"},
    expect={
        "type": "object",
        "description": "A step fails by itself on an error or ok: false. This adds a JSON Schema for its result, as in "
        '{"required": ["status"], "properties": {"status": {"const": 200}}}',
    },
)


class PlanSubmit(Action):
    """Run several actions in order under one approval, and undo them if one fails. Use it for any fix of more than one
    change, and end it with a check such as node_check. Once approved it runs by itself; plan_get waits for its end. A
    rollout that names no version takes the one that an earlier deploy_compile builds.
    """

    name = "plan_submit"
    module = "plan"
    level = Level.OPERATE
    returns_wait = True
    exempt_from_approval = True  # it asks for its steps
    input_schema = schema.params(
        "title",
        "steps",
        title=schema.text("What it achieves, for the approver", minLength=1, maxLength=200),
        steps={"type": "array", "items": _STEP, "minItems": 1, "maxItems": MAX_STEPS},
        reason=schema.text("Why: what you found"),
        on_failure=schema.choice("stop keeps what the finished steps did", ["revert", "stop"], default="revert"),
        dry_run=schema.boolean("Only check and preview the steps", default=False),
        timeout=schema.timeout(0),
    )
    parameters = Parameters(input_schema, quotes_values=False)

    def conceal(self, params: object) -> object:
        if not isinstance(params, dict):
            return MASK
        return {name: conceal_steps(value) if name == "steps" else value for name, value in params.items()}

    def wait_seconds(self, params: Params) -> float:
        return float(params["timeout"]) + _PREVIEW_SECONDS

    def affects(self, call: Call) -> AffectedResources:
        """Each step is authorized at its own level, so none of its resources at this one."""
        if call.params["dry_run"] or not unfinished_plan(_submission(call)):
            authorize_plan(_submission(call))
        return AffectedResources()

    def run(self, call: Call) -> Result | Wait:
        submission = _submission(call)
        plan, is_new = None if call.params["dry_run"] else unfinished_plan(submission), False
        if plan is None:
            preview = preview_plan(submission)
            call.audited += preview.resources
            if call.params["dry_run"]:
                return describe_preview(preview)
            plan, is_new = submit_plan(preview)
        call.accepted.append(plan)

        def result() -> Result:
            went_wrong = plan.status not in (*Plan.OPEN, Plan.Status.SUCCEEDED)
            return DataResult(describe_plan(plan, call.base_url) | {"repeated": not is_new}, is_error=went_wrong)

        return Wait(plan_ended(plan), result)


def _submission(call: Call) -> Submission:
    params = call.params
    auth = replace(call.auth, reason=params.get("reason") or call.auth.reason)
    return Submission(auth, params["title"], params["steps"], params["on_failure"], call.base_url, call.cancelled)
