"""Traces and metrics, as the verification of a release reads them."""

import math
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime

from django.db.models import QuerySet

from stardust_mcp.monitor.models import MetricSource
from stardust_mcp.monitor.traces import release_tallies
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.releases.verification.statistics import ByOperation
from stardust_mcp.releases.verification.telemetry import Telemetry

QUERY_SECONDS = 10


class MonitorTelemetry(Telemetry):
    def calls(self, app_id: int, labels: Collection[str], since: datetime) -> ByOperation:
        return release_tallies.read(app_id, labels, since)

    def has_source(self, project_id: int, name: str) -> bool:
        return _sources(project_id, name).exists()

    def highest_value(self, project_id: int, source: str, query: str) -> float:
        found = _sources(project_id, source).filter(enable=True).first()
        if found is None:
            raise Failed(f"The set's project has no enabled metric source {source}.")
        answer = replace(found.client(), time_limit=QUERY_SECONDS).query(query)
        values = [value for series in answer.series for _, value in series.points if not math.isnan(value)]
        if not values:
            raise Failed(f"{query} gives {'only NaN' if answer.series else 'no series'} at {source}.")
        return max(values)


def _sources(project_id: int, name: str) -> QuerySet[MetricSource]:
    return MetricSource.objects.filter(MetricSource.called(name), project=project_id)
