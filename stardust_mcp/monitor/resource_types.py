from typing import Any

from stardust_mcp.access.resource_types import ResourceType
from stardust_mcp.core.times import iso
from stardust_mcp.monitor.models import MetricSource


def _describe(source: MetricSource) -> dict[str, Any]:
    return {
        "id": source.pk,
        "project_id": source.project_id,
        "name": source.name,
        "url": source.url,
        "has_bearer_token": bool(source.bearer_token),
        "enable": source.enable,
        "remark": source.remark,
        "create_time": iso(source.create_time),
    }


RESOURCE_TYPES = [ResourceType(MetricSource, ("name", "url", "remark"), _describe)]
