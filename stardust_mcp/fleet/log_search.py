"""One search through the logs of many nodes, and what it found in all."""

import json
import threading
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from stardust_mcp.core.masking import MASK
from stardust_mcp.fleet.targets import new_log_connector
from stardust_mcp.protocol.failures import Failed, Failure
from stardust_mcp.remote.confinement import OutsideReadablePaths
from stardust_mcp.remote.log_search.grep import Grep
from stardust_mcp.remote.log_search.patterns import Pattern, PatternTable
from stardust_mcp.remote.log_search.query import Query
from stardust_mcp.remote.log_search.reader import Findings
from stardust_mcp.remote.log_search.search import search
from stardust_mcp.remote.logs import Container, File, Unit
from stardust_mcp.remote.target import Target

_KEPT_LINES = 50_000  # as patterns' examples and their context, over all nodes
_PATTERNS_OF_A_NODE = (50, 5000)  # the least and the most


class FleetLogSearch:
    """Made where the database may be used. `search_node` may then run in threads. Close it."""

    def __init__(
        self,
        nodes: int,
        cancelled: threading.Event,
        *,
        grep: str = "",
        ignore_case: bool = False,
        since: datetime | None = None,
        until: datetime | None = None,
        context: int = 0,
    ) -> None:
        self._query = Query(
            grep=Grep(grep, ignore_case=ignore_case, mask=MASK),
            since=int(since.timestamp()) if since else None,
            until=int(until.timestamp()) if until else None,
            context=context,
        )
        self._connector = new_log_connector(cancelled)
        least, most = _PATTERNS_OF_A_NODE
        self._table_size = min(max(_KEPT_LINES // nodes // (1 + 2 * context), least), most)

    def search_node(self, logs: Sequence[tuple[Target, Unit | File | Container]], timeout: float) -> Findings:
        """An app may have several logs on a node. The node fails only if none can be searched."""
        found, deadline = Findings(PatternTable(self._table_size)), time.monotonic() + timeout
        failures: list[Failure] = []
        for target, source in logs:
            try:
                search(self._connector, target, source, self._query, found, max(deadline - time.monotonic(), 1))
            except (Failed, OutsideReadablePaths) as failure:
                failures.append(failure)
        if failures and len(failures) == len(logs):
            raise failures[0]
        found.problems += [failure.message.rstrip(".") for failure in failures]
        return found

    def close(self) -> None:
        self._query.grep.close()

    def report(
        self, found: Mapping[int, Findings], failed: int, *, order: str, limit: int, max_bytes: int
    ) -> dict[str, Any]:
        """`found` is by node id. `failed` is the number of nodes that it lacks."""
        patterns, node_ids = _merged(found)
        ranked = sorted(patterns, key=lambda text: (-patterns[text].count, text))
        if order == "newest":
            ranked.sort(key=lambda text: -(patterns[text].first_seen or 0))
        shown: list[dict[str, Any]] = []
        for text in ranked[:limit]:
            record = self._describe(text, patterns[text], node_ids[text])
            max_bytes -= len(json.dumps(record, ensure_ascii=False).encode())
            if max_bytes < 0 and shown:
                break
            shown.append(record)
        total = sum(each.total for each in found.values())
        incomplete = failed + sum(bool(each.problems) for each in found.values())
        notes = [f"Matching lines: {'at least ' * bool(incomplete)}{total}. Patterns: {len(patterns)}."]
        if incomplete:
            notes.append(f"The count was cut short on {incomplete} of {len(found) + failed} nodes: see nodes.")
        if len(shown) < len(patterns):
            notes.append(f"The first {len(shown)} are shown; limit and max_bytes ask for more.")
        notes += _caveats(list(found.values())) if total else self._why_empty(list(found.values()))
        if any(each.narrowed for each in found.values()):
            notes.append("The glob was matched only inside each node's readable_paths.")
        return {
            "message": " ".join(notes),
            "total": total,
            "truncated": bool(incomplete),
            "total_patterns": len(patterns),
            "patterns": shown,
        }

    def _describe(self, text: str, pattern: Pattern, node_ids: list[int]) -> dict[str, Any]:
        example = pattern.example
        return {
            "pattern": text,
            "count": pattern.count,
            "first_seen": _iso(pattern.first_seen),
            "last_seen": _iso(pattern.last_seen),
            "node_ids": node_ids,
            "example": example.line,
            **({"file": example.file} if example.file else {}),
            **({"before": example.before, "after": example.after} if self._query.context else {}),
        }

    def _why_empty(self, found: list[Findings]) -> list[str]:
        grep, notes = self._query.grep, []
        if outside := sum(each.outside_period for each in found):
            return [f"At least {outside} lines match outside the period of since and until."]
        if old := sum(each.old_files for each in found):
            notes.append(f"Files that were last written before since: {old}.")
        if found and grep.expression:
            notes.append("grep is a regular expression, and sees each line with its secrets masked.")
            if r"\|" in grep.expression:
                notes.append(r"Alternatives are joined with |, not \|.")
            if not grep.ignore_case:
                notes.append("Letter case counts, unless ignore_case is set.")
        elif found and not notes:
            notes.append(f"The log has no lines{' in that period' * self._query.has_period}.")
        return notes


def _merged(found: Mapping[int, Findings]) -> tuple[dict[str, Pattern], dict[str, list[int]]]:
    patterns: dict[str, Pattern] = {}
    node_ids = defaultdict(list)
    for node_id, findings in found.items():
        for text, own in findings.patterns.items():
            patterns.setdefault(text, Pattern(own.example)).add(own.count, own.first_seen, own.last_seen)
            node_ids[text].append(node_id)
    return patterns, node_ids


def _caveats(found: list[Findings]) -> list[str]:
    notes = []
    if untimed := sum(each.untimed for each in found):
        notes.append(f"{untimed} of the lines state no time, and are counted whatever since and until say.")
    if dropped := sum(each.patterns.dropped_lines for each in found):
        notes.append(f"There were too many patterns to keep: {dropped} lines of rare ones are in total only.")
    return notes


def _iso(seconds: int | None) -> str | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat()
