"""What each node did, as a result."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from stardust_mcp.jobs.models import Job, Step
from stardust_mcp.remote.connector import Completed
from stardust_mcp.remote.output import cut

REPLY_BYTES = 8 * 1024  # of output, for all nodes together
MAX_GROUPS = 10

_STATUSES: dict[str, str] = {Step.Status.SUCCESS: "succeeded"}


@dataclass(frozen=True)
class NodeReport:
    node_id: int | None
    node_name: str
    status: str
    exit_code: int | None
    output: str
    error: str

    @classmethod
    def of(cls, step: Step, status: str, exit_code: int | None = None, output: str = "", error: str = "") -> Self:
        return cls(step.node_id, step.node.name if step.node else "a removed node", status, exit_code, output, error)


def ending_of(done: Completed) -> str:
    """How a script that did not succeed ended, to follow its name in a sentence."""
    if done.lost:
        return "lost its connection, so it may have run in part or in full"
    if done.exit_code is None:
        return f"{'timed out' if done.timed_out else 'was cancelled'}, and {done.kill_outcome}"
    return f"exited with {done.exit_code}"


def reports_of(job: Job) -> list[NodeReport]:
    """A node that succeeded and was then undone is `rolled_back`. One that failed stays `failed`, as the cause."""
    steps = list(job.steps.select_related("node").defer("spec_json"))
    undoing = {step.target_key: step for step in steps if step.kind == Step.Kind.ROLLBACK}
    reports = []
    for step in (step for step in steps if step.kind != Step.Kind.ROLLBACK):
        status, output = _STATUSES.get(step.status, step.status.lower()), step.log
        error = "" if step.status == Step.Status.SUCCESS else step.message
        if undo := undoing.get(step.target_key):
            output += f"> undo\n{undo.log}" if undo.log else ""
            if undo.status == Step.Status.FAILED:
                status, error = "rollback_failed", f"{error} {undo.message}".strip()
            elif undo.status == Step.Status.SUCCESS and step.status != Step.Status.FAILED:
                status = "rolled_back"
        reports.append(NodeReport.of(step, status, (step.result or {}).get("exit_code"), output, error))
    return reports


def describe(reports: Sequence[NodeReport]) -> list[dict[str, Any]]:
    """The nodes share the reply's room for output. Those that failed share half of it among themselves as well."""
    printing, failing = sum(bool(each.output) for each in reports), sum(bool(each.error) for each in reports)
    described = []
    for each in reports:
        room = max(REPLY_BYTES // max(printing, 1), REPLY_BYTES // 2 // failing if each.error else 0)
        output = cut(each.output, room, "tail")
        facts = {"node_id": each.node_id, "node_name": each.node_name, "status": each.status}
        remarks = {"error": each.error, "truncated": output != each.output}
        described.append(
            facts | {"exit_code": each.exit_code, "output": output} | {k: v for k, v in remarks.items() if v}
        )
    return described


def grouped(reports: Sequence[NodeReport]) -> Iterator[tuple[str, str]]:
    """The names of the nodes that said the same, with what they said. Failures come first."""
    names: dict[str, list[str]] = defaultdict(list)
    for each in sorted(reports, key=lambda each: not each.error):
        names[f"{each.error}\n{each.output}".strip() or "It printed nothing."].append(each.node_name)
    groups = list(names.items())
    for text, alike in groups[:MAX_GROUPS]:
        shown = cut(text, REPLY_BYTES // min(len(groups), MAX_GROUPS), "tail")
        yield ", ".join(alike), shown if shown == text else f"[earlier lines were cut]\n{shown}"
    if rest := [name for _, alike in groups[MAX_GROUPS:] for name in alike]:
        yield ", ".join(rest), "Not shown: each differs from those above. A dry run with node_ids shows them."
