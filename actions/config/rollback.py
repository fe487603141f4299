from actions.config._changes import describe_changes, reach_of
from stardust_mcp.configs import editing, plans
from stardust_mcp.configs.hiding import Veil
from stardust_mcp.sdk import Action, App, Call, Level, Need, Reach, Result, schema


class ConfigRollback(Action):
    """Publish an older version of an app's config anew. An app has it from its next start. Staged changes stay
    staged.
    """

    name = "config_rollback"
    module = "config"
    level = Level.OPERATE
    input_schema = schema.params(
        "app_id", "version", app_id=schema.ref("app"), version=schema.integer("From config_history", minimum=1)
    )
    needs = [Need(App, "app_id")]

    def reach(self, call: Call) -> Reach:
        return reach_of(lambda: plans.plan_rollback(call.mandate, call.one(App), call.params["version"]))

    def run(self, call: Call) -> Result:
        app, number = call.one(App), call.params["version"]
        written = editing.roll_back(call.mandate, app, number)
        return {
            "app_id": app.pk,
            "app_name": app.name,
            "restored_from": number,
            "publish_version": written.version,
            **describe_changes(Veil(app), written.published),
            "staged_total": len(written.staged),
        }
