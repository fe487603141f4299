"""What actions may import to work with alarms, traces and the timeline of changes."""

from stardust_mcp.monitor.models import Alarm, Figure, Fragment
from stardust_mcp.monitor.timeline import Event
from stardust_mcp.monitor.timeline import keys as timeline_keys
from stardust_mcp.monitor.timeline import load as load_timeline
from stardust_mcp.monitor.traces.sampling import trace_ids_of
from stardust_mcp.monitor.traces.tree import MAX_SPANS, Branch
from stardust_mcp.monitor.traces.tree import assemble as assemble_trace

Change = Event  # its released name

__all__ = [
    "MAX_SPANS",
    "Alarm",
    "Branch",
    "Change",
    "Event",
    "Figure",
    "Fragment",
    "assemble_trace",
    "load_timeline",
    "timeline_keys",
    "trace_ids_of",
]
