from stardust_mcp.catalog.models import App
from stardust_mcp.fleet.models import Node, Project
from stardust_mcp.plans.models import Plan


def furnish(world):
    plan = Plan(kind=Plan.Kind.PLAN, title=f"{world.mark}-plan", projects=str(world[Project].pk), status="succeeded")
    plan.auth = world.auth
    plan.save()
    world.add(plan)
    step = {"action": "config_set", "params": {"app_id": world[App].pk, "configs": {"A": "b"}}}
    world.values |= {("plan_submit", "steps"): [step], ("access_request", "node_ids"): [world[Node].pk]}
