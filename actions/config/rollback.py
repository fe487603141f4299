from actions.config._changes import ConfigChange, current_fingerprint, describe_changes
from stardust_mcp.configs.public import ConfigPreview, ConfigRedactor, preview_rollback, roll_back_config
from stardust_mcp.sdk import App, Call, Result, schema


class ConfigRollback(ConfigChange):
    """Publish an older version of an app's config anew. An app has it from its next start. Staged changes stay
    staged.
    """

    name = "config_rollback"
    input_schema = schema.params(
        "app_id",
        "version",
        app_id=schema.ref("app"),
        version=schema.integer("From config_history; 0 is the empty config", minimum=0),
    )

    def preview(self, call: Call) -> ConfigPreview:
        return preview_rollback(call.auth, call.one(App), call.params["version"])

    def run(self, call: Call) -> Result:
        app, number = call.one(App), call.params["version"]
        written = roll_back_config(call.auth, app, number)
        return {
            "app_id": app.pk,
            "app_name": app.name,
            "restored_from": number,
            "publish_version": written.version,
            "change_id": written.change_id,
            "fingerprint": current_fingerprint(app),
            **describe_changes(ConfigRedactor(app), written.published),
            "staged_total": len(written.staged),
        }
