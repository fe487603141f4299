from actions.config._changes import FINGERPRINT, current_fingerprint, describe_changes, is_as_the_plan_left_it
from stardust_mcp.configs.public import ConfigRedactor, config_diff, discard_config, latest_version, staged_on
from stardust_mcp.sdk import Action, App, Call, Level, Need, Preview, PreviewPart, Result, schema


class ConfigDiscard(Action):
    """Discard an app's staged config. All of it goes, whoever staged it. What is published stays."""

    name = "config_discard"
    module = "config"
    level = Level.OPERATE
    input_schema = schema.params("app_id", app_id=schema.ref("app"), fingerprint=FINGERPRINT)
    needs = [Need(App, "app_id")]
    permissions = ["configs.change_configuration"]

    def resolve_for_approval(self, call: Call) -> dict[str, str]:
        return {"config": current_fingerprint(call.one(App))}

    def changed_by_earlier_steps(self, call: Call) -> list[str]:
        return ["config"] if is_as_the_plan_left_it(call) else []

    def preview_change(self, call: Call) -> Preview:
        app = call.one(App)
        staged = PreviewPart("Staged now", config_diff(app, staged_on(latest_version(app))), "diff")
        return Preview(f"Discard what is staged in the config of {app}", [staged])

    def run(self, call: Call) -> Result:
        app = call.one(App)
        staged = discard_config(call.auth, app, call.params.get("fingerprint", ""))
        discarded = describe_changes(ConfigRedactor(app), staged, "discarded")
        return {"app_id": app.pk, "app_name": app.name, "fingerprint": current_fingerprint(app), **discarded}
