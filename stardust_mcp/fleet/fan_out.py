"""One command on many nodes, with identical results grouped."""

import time
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from django.db.models import Q, prefetch_related_objects

from stardust_mcp.core.fields import LinesField
from stardust_mcp.core.queries import containing
from stardust_mcp.fleet.commands import Status
from stardust_mcp.fleet.models import Node
from stardust_mcp.fleet.parallel import in_parallel
from stardust_mcp.fleet.targets import targets_of
from stardust_mcp.protocol.failures import Failure
from stardust_mcp.remote.connector import Completed, Connector, Output
from stardust_mcp.remote.output import cut
from stardust_mcp.remote.shell import Script
from stardust_mcp.remote.target import Target

MAX_NODES = 1000

_KEPT_BYTES = 16 << 20  # of each stream, over all nodes
_LEAST_SHARE = 256
_NOTHING = Output()


@dataclass(frozen=True)
class Outcome:
    status: Status
    message: str = ""
    started: bool = True
    exit_code: int | None = None
    stdout: Output = _NOTHING
    stderr: Output = _NOTHING


def tagged(tag: str | None) -> Q:
    """The nodes with this whole tag, in any letter case. None matches every node."""
    return containing(None if tag is None else LinesField.item(tag.strip()), "tags")


def load_projects(nodes: list[Node]) -> None:
    """In one query, where checking each node's gates would make one for each."""
    prefetch_related_objects(nodes, "project")


def run_on_all(
    connector: Connector, nodes: list[Node], script: Script, *, timeout: float, max_bytes: int
) -> list[dict[str, Any]]:
    """The groups of nodes that ended alike, failures and then the rarest first. They share `max_bytes`."""
    run = partial(_run, connector, script, time.monotonic() + timeout, min(max_bytes, _KEPT_BYTES // len(nodes)))
    targets = targets_of(nodes)
    outcomes = {target.id: outcome for target, outcome in in_parallel(run, targets)}
    groups: dict[Outcome, list[Target]] = defaultdict(list)
    for target in targets:
        groups[outcomes[target.id]].append(target)
    share = max(max_bytes // len(groups), _LEAST_SHARE)
    order = sorted(groups, key=lambda outcome: (outcome.status == Status.DONE, len(groups[outcome])))
    return [_describe(outcome, groups[outcome], share) for outcome in order]


def _run(connector: Connector, script: Script, deadline: float, max_bytes: int, target: Target) -> Outcome:
    if (left := deadline - time.monotonic()) <= 0:
        return Outcome(Status.EXPIRED, "The time was up before its turn came. Nothing was sent.", started=False)
    try:
        done = connector.run(target, script, timeout=left, max_bytes=max_bytes)
    except (Failure, OSError) as failure:
        return Outcome(Status.ERROR, f"{failure} Nothing was sent.", started=False)
    return Outcome(*_verdict(done), exit_code=done.exit_code, stdout=done.stdout, stderr=done.stderr)


def _verdict(done: Completed) -> tuple[Status, str]:
    if done.exit_code is not None:
        return (Status.DONE if done.ok else Status.ERROR), done.hint.strip()
    if done.lost:
        return Status.UNKNOWN, "The connection broke while it ran. It may have run in part, or in full."
    if done.cancelled:
        return Status.CANCELLED, f"The call ended first, and the command {done.kill_outcome}."
    return Status.EXPIRED, f"It was still running at the time-out, and {done.kill_outcome}."


def _describe(outcome: Outcome, targets: list[Target], share: int) -> dict[str, Any]:
    stdout, stderr = _within(outcome.stdout, share), _within(outcome.stderr, share)
    truncated = stdout.truncated or stderr.truncated
    advice = " Output was cut, and was compared only up to a cut; max_bytes asks for more." * truncated
    return {
        "node_ids": [int(target.id) for target in targets],
        "node_names": [target.name for target in targets],
        "status": outcome.status.value,
        "started": outcome.started,
        "exit_code": outcome.exit_code,
        "reply": stdout.text,
        "stderr": stderr.text,
        "truncated": truncated,
        "reply_bytes": stdout.total_bytes,
        "stderr_bytes": stderr.total_bytes,
        "message": (outcome.message + advice).strip(),
    }


def _within(output: Output, max_bytes: int) -> Output:
    shown = cut(output.text, max_bytes, "head")
    return output if shown == output.text else replace(output, text=shown, truncated=True)
