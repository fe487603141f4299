from stardust_mcp.plans.public import Plan, cancel_plan, describe_plan, wait_for_plan
from stardust_mcp.sdk import Action, Call, Level, Need, Result, schema


class PlanCancel(Action):
    """Withdraw a held plan, or stop and revert a running one."""

    name = "plan_cancel"
    module = "plan"
    level = Level.OPERATE
    exempt_from_approval = True  # the way back was approved with the plan
    input_schema = schema.params(
        "plan_id",
        plan_id=schema.integer("From plan_submit"),
        timeout=schema.timeout(30, "Seconds to wait until it has stopped"),
    )
    needs = [Need(Plan, "plan_id")]
    follows_up = True
    permissions = ["releases.change_job"]

    def run(self, call: Call) -> Result:
        was_open = cancel_plan(call.auth.actor, call.one(Plan))
        plan = wait_for_plan(call.one(Plan), call.params["timeout"], call.cancelled)
        return describe_plan(plan, call.base_url) | {"cancelled": was_open and plan.status != Plan.Status.SUCCEEDED}
