from stardust_mcp.configs.public import ConfigRedactor, ConfigVersion, latest_version, staged_on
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
        result = {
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
        return result if records else result | {"message": _why_empty(version)}


def _why_empty(version: ConfigVersion) -> str:
    if not version.number:
        return "This app's config has never been published. config_history shows what is staged."
    if version.config.entries:
        return "Every published key belongs to another scope. Pass one of `scopes`."
    return "The published version has no keys. config_history shows earlier ones."
