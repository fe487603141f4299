from typing import Any

from stardust_mcp.catalog.public import Instance
from stardust_mcp.sdk import (
    Action,
    App,
    Call,
    Level,
    Need,
    Project,
    Result,
    containing,
    equal_to,
    filtered_out,
    iso,
    schema,
)


class AppListOnline(Action):
    """List running instances of apps. Each sends heartbeats, or is an install that the probe finds running."""

    name = "app_list_online"
    module = "app"
    level = Level.READ
    input_schema = schema.paged(
        project_id=schema.ref("project"),
        keyword=schema.keyword("app's name, the client or its address"),
        category=schema.text("Exact category of the app", minLength=1),
    )
    needs = [Need(Project, "project_id")]

    def run(self, call: Call) -> Result:
        params = call.params
        instances = call.visible(Instance).filter(
            Instance.unexpired(),
            containing(params.get("keyword"), "app__name", "app__display_name", "client", "ip"),
            equal_to(app__project_id=params.get("project_id"), app__category__iexact=params.get("category")),
        )
        return call.page(instances.select_related("app"), _describe, why_empty=lambda: _why_empty(call))


def _why_empty(call: Call) -> str:
    if not call.visible(App).exists():
        return "No app is in your scope."
    return filtered_out(call.visible(Instance).filter(Instance.unexpired())) or (
        "No app in your scope sends heartbeats or was found running. deploy_list_nodes shows each install's state."
    )


def _describe(instance: Instance) -> dict[str, Any]:
    return {
        "id": instance.pk,
        "app_id": instance.app_id,
        "project_id": instance.app.project_id,
        "name": instance.app.name,
        "client": instance.client,
        "ip": instance.ip,
        "category": instance.app.category,
        "node_id": instance.node_id,
        "process_id": instance.process_id,
        "version": instance.version,
        "polls_commands": instance.polls,
        "update_time": iso(instance.update_time),
    }
