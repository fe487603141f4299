from django.apps import AppConfig


class PlansConfig(AppConfig):
    name = "stardust_mcp.plans"

    def ready(self) -> None:
        from stardust_mcp.jobs import handlers
        from stardust_mcp.jobs.models import Job
        from stardust_mcp.plans.handler import PlanHandler

        handlers.register(PlanHandler, Job.Kind.PLAN)
