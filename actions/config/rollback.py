from actions.config._changes import affected_by, describe_changes, show
from stardust_mcp.configs.public import ConfigRedactor, preview_rollback, roll_back_config
from stardust_mcp.sdk import Action, AffectedResources, App, Call, Level, Need, Preview, Result, schema


class ConfigRollback(Action):
    """Publish an older version of an app's config anew. An app has it from its next start. Staged changes stay
    staged.
    """

    name = "config_rollback"
    module = "config"
    level = Level.OPERATE
    input_schema = schema.params(
        "app_id",
        "version",
        app_id=schema.ref("app"),
        version=schema.integer("From config_history; 0 is the empty config", minimum=0),
    )
    needs = [Need(App, "app_id")]
    permissions = ["configs.change_configuration"]

    def affects(self, call: Call) -> AffectedResources:
        return affected_by(lambda: preview_rollback(call.auth, call.one(App), call.params["version"]))

    def preview_change(self, call: Call) -> Preview:
        return show(call.one(App), preview_rollback(call.auth, call.one(App), call.params["version"]))

    def run(self, call: Call) -> Result:
        app, number = call.one(App), call.params["version"]
        written = roll_back_config(call.auth, app, number)
        return {
            "app_id": app.pk,
            "app_name": app.name,
            "restored_from": number,
            "publish_version": written.version,
            "change_id": written.change_id,
            **describe_changes(ConfigRedactor(app), written.published),
            "staged_total": len(written.staged),
        }
