from stardust_mcp.monitor.models.alarms import Alarm, Thresholds
from stardust_mcp.monitor.models.metrics import MetricSource
from stardust_mcp.monitor.models.traces import Figure, Fragment, Label, ReleaseTally, Sample

__all__ = ["Alarm", "Figure", "Fragment", "Label", "MetricSource", "ReleaseTally", "Sample", "Thresholds"]
