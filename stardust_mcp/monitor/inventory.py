from stardust_mcp.inventory.sections import Section
from stardust_mcp.monitor.models import MetricSource


class MetricSources(Section[MetricSource]):
    key = "metric_sources"
    model = MetricSource
    fields = ("project", "url", "bearer_token", "enable", "remark")


SECTIONS = [MetricSources()]
