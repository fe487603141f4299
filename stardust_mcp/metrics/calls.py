"""Counting calls. A label takes only names from the code, since an agent can send any."""

from bisect import bisect_left
from math import inf

from stardust_mcp.access.action_set import source_module_of
from stardust_mcp.audit.models import Kind
from stardust_mcp.audit.record import Record
from stardust_mcp.core import counters
from stardust_mcp.dispatch import registry
from stardust_mcp.endpoint import compact

BUCKETS = (0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 120.0, 600.0, inf)  # in seconds
UNKNOWN = "(unknown)"

_KINDS = {Kind.CALL.value, Kind.CHANGE.value}
_PLAIN_NAMES = {"", "plan", *compact.NAMES}


def count(record: Record, seconds: float) -> None:
    """Under the keys `call TOOL ACTION OUTCOME BUCKET`, and `sum` in place of the bucket."""
    if record.kind in _KINDS:
        tool = record.tool if record.tool in _PLAIN_NAMES else _action_label(record.tool)
        key = f"call {tool} {_action_label(record.action)} {'held' if record.held else record.outcome}"
        counters.add(f"{key} {BUCKETS[bisect_left(BUCKETS, seconds)]}")
        counters.add(f"{key} sum", seconds)


def _action_label(name: str) -> str:
    name = name.lower()
    if not name or name in registry.actions:
        return name
    module = source_module_of(name)
    return f"{module}_*" if module else UNKNOWN
