from stardust_mcp.configs.public import ConfigRedactor, latest_version, staged_on
from stardust_mcp.sdk import Action, App, Call, Level, Need, Result, schema


class ConfigGet(Action):
    """An app's published config, by key. Secret values are masked. config_history shows what is staged."""

    name = "config_get"
    module = "config"
    level = Level.READ
    input_schema = schema.params(
        "app_id", app_id=schema.ref("app"), scope=schema.text("Its values replace the unscoped ones", default="")
    )
    needs = [Need(App, "app_id")]

    def run(self, call: Call) -> Result:
        app, scope = call.one(App), call.params["scope"]
        version = latest_version(app)
        records = [
            {"key": each.key, "value": each.value, "scope": each.scope, "secret": each.secret, "comment": each.comment}
            for each in map(ConfigRedactor(app).show, version.config.for_scope(scope))
        ]
        return {
            "app_id": app.pk,
            "app_name": app.name,
            "scope": scope,
            "version": version.number,
            "total": len(records),
            "records": records,
            "scopes": sorted({entry.scope for entry in version.config.entries} - {""}),
            "staged_total": len(staged_on(version)),
            "read_only": app.config_read_only,
            "writable_keys": app.writable_keys,
        }
