"""The base of the actions whose job begins with a build."""

from dataclasses import replace
from typing import Any

from actions._job import JobAction
from stardust_mcp.releases.public import read_commit, show_commit
from stardust_mcp.sdk import Call, Preview, PreviewPart, schema

REF = schema.text(
    "Build this instead of the branch's head: the id of an earlier commit of the branch, or a tag or branch that "
    "matches the deploy set's allowed_refs.",
    minLength=1,
)


class BuildAction(JobAction):
    def resolve_for_approval(self, call: Call) -> dict[str, Any]:
        return {"commit": read_commit(call.auth.actor, self.preview(call))}

    def preview_change(self, call: Call) -> Preview | None:
        shown = super().preview_change(call)
        return shown and replace(shown, parts=[self.show_commit(call), *shown.parts])

    def show_commit(self, call: Call) -> PreviewPart:
        return show_commit(call.auth.actor, self.preview(call))
