"""The figures that the dsh-remote-panel plugin keeps in its state file. The file is its own: we only read it."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from stardust_mcp.remote.config import ConfigError, read_json
from stardust_mcp.remote.state import Status, TargetState
from stardust_mcp.remote.target import Target

_FRESH_MS = 5 * 60 * 1000


def read_states(path: Path, targets: Iterable[Target]) -> dict[str, TargetState]:
    """By target id. A file that is missing, stale or of another form has nothing to tell."""
    try:
        content = read_json(path)
    except ConfigError:
        return {}
    now = round(time.time() * 1000)
    match content:
        case {"schema": 1, "generatedAt": int(written), "targets": list(rows)} if abs(now - written) < _FRESH_MS:
            by_id = {_typed(row, "id", str): row for row in rows if isinstance(row, dict)}
            found = ((target, by_id.get(target.id, {})) for target in targets)
            return {t.id: _state(t, row, written) for t, row in found if row.get("status") in ("online", "offline")}
        case _:
            return {}


def _state(target: Target, row: dict[str, Any], written: int) -> TargetState:
    return TargetState(
        target=target,
        status=Status(row["status"]),
        error=_typed(row, "error", str),
        latency_ms=_typed(row, "latencyMs", int),
        last_probe_at=_typed(row, "lastProbeAt", int) or written,
        consecutive_failures=_typed(row, "consecutiveFailures", int) or 0,
        facts=_typed(row, "facts", dict) or {},
        metrics=_typed(row, "metrics", dict) or {},
    )


def _typed(row: dict[str, Any], key: str, kind: type) -> Any:
    return row[key] if isinstance(row.get(key), kind) else None
