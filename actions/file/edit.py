from collections.abc import Mapping
from typing import Any

from actions._job import JobAction
from actions._selection import NODE_OR_SELECTION, selected_nodes
from stardust_mcp.file_edits.public import (
    MAX_FILE_BYTES,
    READ_SECONDS,
    Edit,
    EditRequest,
    FilePreview,
    Job,
    OutsideRoots,
    describe_dry_run,
    describe_edit,
    preview_edit,
    preview_of_misfit,
    require_mutations,
    unfinished_repeat,
)
from stardust_mcp.sdk import (
    AffectedResources,
    Call,
    Escalate,
    Failed,
    Failure,
    Level,
    Node,
    Params,
    Preview,
    Result,
    Wait,
    schema,
)

MAX_EDITS = 100

_EDIT = schema.params(
    "old",
    "new",
    old=schema.text("Text that occurs exactly once, as remote_files reads it", maxLength=MAX_FILE_BYTES),
    new=schema.text("What replaces it. A [MASKED] that is kept from old keeps its value", maxLength=MAX_FILE_BYTES),
)


class FileEdit(JobAction):
    """Edit or create a config file on one node or many. Each node validates and reloads it, if its writable path has
    such commands, and if one fails it is undone everywhere. Choose the nodes with one of node_id, node_ids, tag,
    project_id and app_id. Read the file first, with remote_files. If an edit does not match on some node, none is
    touched. It needs operate inside a node's writable_paths, which get_resource lists, and shell elsewhere.
    change_revert undoes it.
    """

    name = "file_edit"
    module = "file"
    input_schema = schema.params(
        "path",
        path=schema.text("The file's absolute path"),
        **NODE_OR_SELECTION.properties,
        edits={
            "type": "array",
            "description": "Replacements in an existing file. All are matched against the file as it is now",
            "items": _EDIT,
            "minItems": 1,
            "maxItems": MAX_EDITS,
        },
        content=schema.text("Instead of edits: the text of a file that does not exist yet", maxLength=MAX_FILE_BYTES),
        dry_run=schema.boolean("Only show the diffs. It does not run the validator", default=False),
        timeout=schema.timeout(30),
    )
    needs = NODE_OR_SELECTION.needs
    permissions = ["fleet.change_node"]

    def level_for(self, params: Params) -> Level:
        return Level.READ if params["dry_run"] else self.level  # it shows no more than a read of the file

    def wait_seconds(self, params: Params) -> float:
        return READ_SECONDS + super().wait_seconds(params)

    def affects(self, call: Call) -> AffectedResources:
        request, affected = _request(call.params), NODE_OR_SELECTION.affects(call)
        for node in selected_nodes(call, affected):
            if not call.params["dry_run"]:
                require_mutations(node.name, node.allow_mutations)
            if call.auth.level < Level.SHELL and not any(rule.names(request.path) for rule in node.writable_rules):
                raise Escalate(Level.SHELL, _outside(request.path, node))
        return affected

    def preview(self, call: Call) -> FilePreview:
        try:
            return preview_edit(call.connector, call.auth, _request(call.params), selected_nodes(call))
        except OutsideRoots as outside:
            raise Escalate(Level.SHELL, f"{outside.message} Outside writable_paths, an edit needs shell.") from None

    def resolve_for_approval(self, call: Call) -> Mapping[str, Any]:
        try:
            return {} if call.params["dry_run"] else self.preview(call).resolved
        except Failure:
            if not _hides_misfit(call):
                raise
            return {"files": "do not fit the edit"}

    def changed_by_earlier_steps(self, call: Call) -> list[str]:
        """A plan may edit one file twice: each edit is still the text that was shown."""
        paths = [step.params["path"] for step in call.earlier_steps if step.action == self.name]
        return ["files"] if call.params["path"] in paths else []

    def preview_change(self, call: Call) -> Preview | None:
        if call.params["dry_run"]:
            return Preview(f"Show what an edit of {call.params['path']} would do. It changes nothing")
        try:
            return super().preview_change(call)
        except Failure as failure:
            if not _hides_misfit(call):
                raise
            return preview_of_misfit(_request(call.params), selected_nodes(call), failure)

    def describe(self, job: Job) -> dict[str, Any]:
        return describe_edit(job)

    def run(self, call: Call) -> Result | Wait:
        if call.params["dry_run"]:
            return {"dry_run": True, "path": call.params["path"], "nodes": describe_dry_run(self.preview(call).edits)}
        if job := unfinished_repeat(call.auth, _request(call.params), selected_nodes(call)):
            return self.follow(call, job, repeated=True)
        preview, approved = self.preview(call), call.affected.resolved
        if any(approved.get(key, value) != value for key, value in preview.resolved.items()):
            raise Failed("The file has changed since the edit was approved. Nothing was done; repeat the call.")
        return self.submit(call, preview)


def _hides_misfit(call: Call) -> bool:
    """Whether `old` occurs would spell out any file, guess by guess, to a caller who needs an approval to read it."""
    return call.awaits_approval and call.auth.level == Level.SHELL


def _request(params: Params) -> EditRequest:
    edits = [Edit(**each) for each in params["edits"]] if "edits" in params else None
    content = params.get("content")
    # Models fill in "" for a parameter that they do not use.
    return EditRequest(params["path"], edits, None if edits and content == "" else content)


def _outside(path: str, node: Node) -> str:
    listed = ", ".join(rule.path for rule in node.writable_rules) or "it has none"
    how = "has '..', which could lead outside" if ".." in path.split("/") else "is outside"
    return f"{path[:200]} {how} the writable_paths of {node.name} ({listed}). Other paths need the shell level."
