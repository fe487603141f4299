from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from actions._job import JobAction
from stardust_mcp.jobs.public import Change, Job, JobPreview, describe_job, preview_revert, reverter_for
from stardust_mcp.sdk import (
    AffectedResources,
    Call,
    Escalate,
    Failed,
    Forbidden,
    Level,
    Need,
    Params,
    Preview,
    Result,
    Wait,
    schema,
)

_CHECK_SECONDS = 25  # for asking nodes whether the thing has changed since
_LOG_BYTES = 2048


class ChangeRevert(JobAction):
    """Undo a recorded change. That is a file edit or upload, a config version, a release, a runbook, or a start or
    stop. It is a job, and needs the level at which the change was made. It refuses if the thing has changed since.
    """

    name = "change_revert"
    module = "change"
    level = Level.READ
    input_schema = schema.params(
        "change_id",
        change_id=schema.integer("From recent_changes, or from the action that made the change"),
        dry_run=schema.boolean("Only show what would be done", default=False),
        timeout=schema.timeout(30),
    )
    needs = [Need(Change, "change_id")]

    def is_urgent(self, params: Params) -> bool:
        return not params["dry_run"]

    def level_for(self, params: Params) -> Level:
        return Level.READ if params["dry_run"] else Level.OPERATE

    def wait_seconds(self, params: Params) -> float:
        return _CHECK_SECONDS + super().wait_seconds(params)

    def affects(self, call: Call) -> AffectedResources:
        change = call.one(Change)
        if change.revert_level == Level.SHELL > call.auth.level:  # a dry run too, since it may show any file
            raise Escalate(Level.SHELL, f"{change} was made at level shell.")
        if call.params["dry_run"] and not Change.restrict(call.scope, Level.OPERATE).filter(pk=change.pk).exists():
            message = "A dry run needs no approval, but it does need level operate on all that the change was made to."
            raise Forbidden(message, required_level=Level.OPERATE.label)
        reverter = reverter_for(change)
        reverter.check_caller(call.auth)
        affected = reverter.affected()
        touched = [row for row in affected.touched if not (call.params["dry_run"] and row.always_needs_approval)]
        return replace(affected, touched=touched, resolved={"reverts": change.summary})

    def preview(self, call: Call) -> JobPreview:
        return preview_revert(call.one(Change), call.cancelled)

    def resolve_for_approval(self, call: Call) -> Mapping[str, Any]:
        return self.preview(call).resolved

    def preview_change(self, call: Call) -> Preview:
        return self.preview(call).show() or Preview(f"Revert: {call.one(Change).summary}")

    def run(self, call: Call) -> Result | Wait:
        if call.params["dry_run"]:
            shown = self.preview_change(call)
            return {"dry_run": True, "summary": shown.summary, "preview": [asdict(part) for part in shown.parts]}
        preview, approved = self.preview(call), call.affected.resolved
        if changed := [name for name, value in preview.resolved.items() if approved.get(name, value) != value]:
            raise Failed(f"Since this was approved, {', '.join(changed)} changed. Nothing was done; repeat the call.")
        return self.submit(call, preview)

    def describe(self, job: Job) -> dict[str, Any]:
        described = describe_job(job, _LOG_BYTES)
        if any(node.get("output") for node in described.get("nodes", ())):  # the log would only repeat that
            described["log"] = ""
        steps = [
            {key: step[key] for key in ("node_id", "step_type", "status", "message")} for step in described["steps"]
        ]
        return described | {"reverts": job.change and job.change.reverts_id, "steps": steps}
