from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

from actions._job import JobAction
from stardust_mcp.runbooks.public import (
    MAX_NODES,
    MODULE,
    PREVIEW_SECONDS,
    Job,
    Runbook,
    RunbookParameters,
    RunbookPreview,
    candidates,
    describe_nodes,
    preview_run,
    schemas_of,
    secret_names,
)
from stardust_mcp.sdk import (
    MASK,
    AffectedResources,
    Call,
    DataResult,
    Level,
    Need,
    Node,
    Parameters,
    Params,
    Result,
    Wait,
    schema,
)

_COMMON = {
    "node_ids": {
        "type": "array",
        "description": "Only these nodes. Without it, it runs on all of its nodes, which dry_run lists",
        "items": schema.ref("node"),
        "minItems": 1,
        "maxItems": MAX_NODES,
    },
    "dry_run": schema.boolean("Only show where it would run, and its preview", default=False),
    "timeout": schema.timeout(30),
}
# The rest of a job's description would repeat `nodes`. job_get has it.
_RESULT_KEYS = ("job_id", "status", "message", "change_id", "runbook", "nodes")


class RunbookAction(JobAction):
    module = MODULE
    runbook: ClassVar[Runbook]

    @cached_property
    def parameters(self) -> Parameters:
        return RunbookParameters(self.input_schema, self.secret_params)

    @property
    def read_only(self) -> bool:
        return self.level == Level.READ

    def conceal(self, params: object) -> object:
        """An unknown name may be a secret one, mistyped."""
        if self.secret_params and isinstance(params, dict):
            params = {name: each if name in self.input_schema["properties"] else MASK for name, each in params.items()}
        return super().conceal(params)

    def level_for(self, params: Params) -> Level:
        """A dry run is held for no approval. It takes the runbook's own level all the same: `preview` sees to that."""
        return Level.READ if params["dry_run"] else self.level

    def wait_seconds(self, params: Params) -> float:
        return max(super().wait_seconds(params), PREVIEW_SECONDS if params["dry_run"] else 0)

    def parked_seconds(self, params: Params) -> float:
        return 0 if params["dry_run"] else super().parked_seconds(params)

    def preview(self, call: Call) -> RunbookPreview:
        return preview_run(self.runbook, call.scope, call.params, call.many(Node))

    def affects(self, call: Call) -> AffectedResources:
        affected = super().affects(call)
        if call.params["dry_run"]:
            return replace(affected, touched=[row for row in affected.touched if row != self.runbook])
        return affected

    def describe(self, job: Job) -> dict[str, Any]:
        described = super().describe(job)
        return {key: described[key] for key in _RESULT_KEYS}

    def run(self, call: Call) -> Result | Wait:
        if not call.params["dry_run"]:
            return super().run(call)
        preview = self.preview(call)
        call.audited.append(self.runbook)
        reports = preview.run_preview(self.wait_seconds(call.params), call.cancelled)
        shown = "The output is its preview's." if self.runbook.preview else "It has no preview, so no node was asked."
        data = {
            "dry_run": True,
            "message": " ".join(["The script did not run.", shown, *preview.job.warnings.splitlines()]),
            "runbook": self.runbook.name,
            "revertible": preview.revertible,
            "nodes": describe_nodes(reports),
        }
        return DataResult(data, is_error=any(report.error for report in reports))


def action_for(runbook: Runbook) -> RunbookAction:
    own = schemas_of(runbook.params)
    required = [name for name, each in own.items() if "default" not in each]
    # A grant on the app is enough to choose among its nodes.
    need = Need(Node, "node_ids", within=(lambda _: candidates(runbook)) if runbook.app_id else None)
    members = {
        "__doc__": _description(runbook),
        "runbook": runbook,
        "name": runbook.action_name,
        "level": Level(runbook.level),
        "input_schema": schema.params(*required, **own, **_COMMON),
        "needs": [need],
        "secret_params": secret_names(runbook.params),
    }
    action: RunbookAction = type(runbook.action_name, (RunbookAction,), members)()
    return action


def _description(runbook: Runbook) -> str:
    undo = "change_revert undoes it." if runbook.undo else "It cannot be undone." if runbook.level > Level.READ else ""
    approval = "Every run needs a person's approval." if runbook.approval else ""
    return f"{runbook.description}{'' if runbook.description.endswith(tuple('.!?')) else '.'} A job. {undo} {approval}"
