from typing import Any

from actions.config._changes import describe_changes
from stardust_mcp.configs.public import (
    ConfigRedactor,
    ConfigVersion,
    changes_in,
    draft_on,
    fingerprint_of,
    latest_version,
)
from stardust_mcp.sdk import Action, App, Call, Level, Need, Result, iso, schema


class ConfigHistory(Action):
    """The versions of an app's config, and what is staged. The newest comes first, each with who published it and what
    it changed.
    """

    name = "config_history"
    module = "config"
    level = Level.READ
    input_schema = schema.paged("app_id", app_id=schema.ref("app"))
    needs = [Need(App, "app_id")]

    def run(self, call: Call) -> Result:
        app = call.one(App)
        versions, redactor = app.config_versions.defer("entries_json").order_by("-number"), ConfigRedactor(app)
        page = call.page(versions, _describe, why_empty=lambda: "This app's config has never been published.")
        changes = changes_in(app, [record["version"] for record in page["records"]])
        for record in page["records"]:
            record |= describe_changes(redactor, changes[record["version"]])
        draft = draft_on(latest := latest_version(app))
        staged = describe_changes(redactor, latest.config.changes_to(draft.config), "staged")
        return {"app_id": app.pk, "app_name": app.name, **page, **staged, "fingerprint": fingerprint_of(latest, draft)}


def _describe(version: ConfigVersion) -> dict[str, Any]:
    return {
        "version": version.number,
        "author": version.actor_name,
        "author_kind": version.actor_kind,
        "staged_by": version.staged_by,
        "restored_from": version.restored_from,
        "create_time": iso(version.create_time),
    }
