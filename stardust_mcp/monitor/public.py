"""What actions may import to work with alarms, traces, metrics and the timeline of changes."""

from stardust_mcp.monitor.metrics.reports import QUERY_SECONDS, describe_answer, describe_names
from stardust_mcp.monitor.models import Alarm, Figure, Fragment, MetricSource
from stardust_mcp.monitor.models.alarms import alarm_exists
from stardust_mcp.monitor.timeline import Event
from stardust_mcp.monitor.timeline import keys as timeline_keys
from stardust_mcp.monitor.timeline import load as load_timeline
from stardust_mcp.monitor.traces.sampling import trace_ids_of
from stardust_mcp.monitor.traces.tree import MAX_SPANS, Branch
from stardust_mcp.monitor.traces.tree import assemble as assemble_trace

Change = Event  # its released name

__all__ = [
    "MAX_SPANS",
    "QUERY_SECONDS",
    "Alarm",
    "Branch",
    "Change",
    "Event",
    "Figure",
    "Fragment",
    "MetricSource",
    "alarm_exists",
    "assemble_trace",
    "describe_answer",
    "describe_names",
    "load_timeline",
    "timeline_keys",
    "trace_ids_of",
]
