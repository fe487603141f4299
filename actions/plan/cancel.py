from stardust_mcp.plans.public import Plan, cancel_plan, describe_plan, plan_ended
from stardust_mcp.sdk import Action, Call, Level, Need, Params, Result, Wait, schema


class PlanCancel(Action):
    """Withdraw a held plan, or stop and revert a running one."""

    name = "plan_cancel"
    module = "plan"
    level = Level.OPERATE
    returns_wait = True
    exempt_from_approval = True  # the way back was approved with the plan
    input_schema = schema.params(
        "plan_id",
        plan_id=schema.integer("From plan_submit"),
        timeout=schema.timeout(30, "Seconds to wait until it has stopped"),
    )
    needs = [Need(Plan, "plan_id")]
    follows_up = True
    permissions = ["releases.change_job"]

    def is_urgent(self, params: Params) -> bool:
        return True

    def run(self, call: Call) -> Wait:
        plan = call.one(Plan)
        was_open = cancel_plan(call.auth.actor, plan)

        def result() -> Result:
            return describe_plan(plan, call.base_url) | {"cancelled": was_open and plan.status != Plan.Status.SUCCEEDED}

        return Wait(plan_ended(plan), result)
