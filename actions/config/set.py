import json
from typing import Any

from actions.config._changes import FINGERPRINT, ConfigChange, current_fingerprint, describe_changes
from stardust_mcp.configs.public import MAX_ENTRIES, ConfigPreview, ConfigRedactor, Edit, preview_write, write_config
from stardust_mcp.sdk import (
    App,
    Call,
    InvalidParams,
    Parameters,
    Result,
    schema,
)

_CONFIGS = {
    "type": "object",
    "description": "By key: a value, or {value, comment, secret}, or null to remove the key",
    "maxProperties": MAX_ENTRIES,
    "additionalProperties": {
        "properties": {"value": {}, "comment": {"type": "string"}, "secret": {"type": "boolean"}},
    },
}


class ConfigSet(ConfigChange):
    """Stage or publish changes to an app's config. `publish` publishes all that is staged as a new version. An app has
    it as its environment from its next start. Keys that load code (PATH, LD_*, NODE_OPTIONS and the like) and unmarking
    a secret need level shell.
    """

    name = "config_set"
    input_schema = schema.params(
        "app_id",
        "configs",
        app_id=schema.ref("app"),
        configs=_CONFIGS,
        scope=schema.text("Such as an environment or a region", default=""),
        publish=schema.boolean("With empty configs, it publishes what is staged", default=False),
        fingerprint=FINGERPRINT,
    )
    secret_params = ["configs"]
    parameters = Parameters(input_schema, quotes_values=False)

    def preview(self, call: Call) -> ConfigPreview:
        publish, seen = call.params["publish"], call.params.get("fingerprint", "")
        return preview_write(call.auth, call.one(App), _edits(call), publish=publish, seen=seen)

    def run(self, call: Call) -> Result:
        app, edits, publish = call.one(App), _edits(call), call.params["publish"]
        written = write_config(call.auth, app, edits, publish=publish, seen=call.params.get("fingerprint", ""))
        redactor = ConfigRedactor(app)
        return {
            "app_id": app.pk,
            "app_name": app.name,
            "written_count": len(edits),
            "published": publish,
            "publish_version": written.version if publish else None,
            "change_id": written.change_id,
            "fingerprint": current_fingerprint(app),
            **describe_changes(redactor, written.published),
            **describe_changes(redactor, written.staged, "staged"),
        }


def _edits(call: Call) -> list[Edit]:
    return [_edit(key, call.params["scope"], given) for key, given in call.params["configs"].items()]


def _edit(key: str, scope: str, given: Any) -> Edit:
    if given is None:
        return Edit(key=key, scope=scope, remove=True)
    fields = given if isinstance(given, dict) else {"value": given}
    value = fields.get("value")
    if isinstance(value, dict | list):
        raise InvalidParams(f"The value of {key[:128]} must be text, a number or a boolean.", field="configs")
    text = value if value is None or isinstance(value, str) else json.dumps(value)
    return Edit(key=key, scope=scope, value=text, secret=fields.get("secret"), comment=fields.get("comment"))
