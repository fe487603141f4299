"""An edit, node by node, in as few bytes as tell the story."""

from collections.abc import Sequence
from typing import Any

from stardust_mcp.changes.models import NodeChange
from stardust_mcp.core.text import head_and_tail
from stardust_mcp.file_edits.node_edits import NodeEdit
from stardust_mcp.fleet.models import Node
from stardust_mcp.jobs.models import Job, Step
from stardust_mcp.jobs.reports import describe_job

Status = Step.Status

_REPEATED_CHARACTERS = 3000  # up to this much in all, each node has its own copy of a text
_SHOWN_CHARACTERS = {"diff": 8000, "output": 3000}  # shared among the texts that differ
_LEAST_SHARE = 300


def describe_edit(job: Job) -> dict[str, Any]:
    """Without the steps and the log, which job_get has."""
    whole = describe_job(job, log_bytes=0)
    return {key: whole[key] for key in ("job_id", "status", "message", "change_id", "path", "nodes")}


def describe_nodes(job: Job) -> list[dict[str, Any]]:
    steps = list(job.steps.select_related("node").defer("spec_json"))
    undoing = {step.target_key: step for step in steps if step.kind == Step.Kind.ROLLBACK}
    diffs = dict(NodeChange.objects.filter(change=job.change_id).values_list("node", "diff")) if job.change_id else {}
    records = []
    for step in steps:
        if step.kind != Step.Kind.ROLLBACK and step.node:
            undo = undoing.get(step.target_key)
            output = step.log + (undo.log if undo and undo.status == Status.FAILED else "")
            records.append(_record(step.node, _status(step, undo), diffs.get(step.node.pk, ""), output))
    return _without_repeats(records)


def describe_dry_run(edits: dict[Node, NodeEdit]) -> list[dict[str, Any]]:
    return _without_repeats([_record(node, "would_change", edit.diff, "") for node, edit in edits.items()])


def _record(node: Node, status: str, diff: str, output: str) -> dict[str, Any]:
    return {"node_id": node.pk, "node_name": node.name, "status": status, "diff": diff, "output": output}


def _status(step: Step, undo: Step | None) -> str:
    if undo and undo.status != Status.SUCCESS:
        return "rollback_failed" if undo.status == Status.FAILED else "rolling_back"
    if step.status == Status.FAILED:
        return "failed"
    if undo:
        return "rolled_back"
    words: dict[str, str] = {Status.SUCCESS: "changed", Status.PENDING: "pending", Status.RUNNING: "running"}
    return words.get(step.status, "skipped")


def _without_repeats(records: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    for key, budget in _SHOWN_CHARACTERS.items():
        texts = [record[key] for record in records if record[key]]
        if sum(map(len, texts)) <= _REPEATED_CHARACTERS:
            continue
        share, first_with = max(budget // len(set(texts)), _LEAST_SHARE), dict[str, str]()
        for record in (record for record in records if record[key]):
            first = first_with.setdefault(record[key], record["node_name"])
            record[key] = head_and_tail(record[key], share) if first == record["node_name"] else f"Same as on {first}."
    return list(records)
