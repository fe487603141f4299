from stardust_mcp.plans.public import STEP_BYTES, Plan, describe_plan, plan_ended
from stardust_mcp.sdk import Action, Call, Level, Need, Wait, schema


class PlanGet(Action):
    """A plan's status, its steps' results and the approver's note. `reverted`: a step failed and the others were
    undone. `failed`, `revert_failed`: `message` names what stays changed. `stale`: nothing ran; submit it again.
    """

    name = "plan_get"
    module = "plan"
    level = Level.READ
    returns_wait = True
    input_schema = schema.params(
        "plan_id",
        plan_id=schema.integer("From plan_submit"),
        timeout=schema.timeout(0, "Seconds to wait for the decision and the end"),
        max_bytes=schema.max_bytes() | {"default": STEP_BYTES, "description": "Of each step's preview and result"},
    )
    needs = [Need(Plan, "plan_id")]
    follows_up = True

    def run(self, call: Call) -> Wait:
        plan = call.one(Plan)
        return Wait(plan_ended(plan), lambda: describe_plan(plan, call.base_url, call.params["max_bytes"]))
