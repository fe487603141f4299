"""Taking in one OTLP request: all of it or nothing, so that a client's retry counts nothing twice."""

import time

from django.conf import settings
from django.db import transaction
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from stardust_mcp.catalog.models import App
from stardust_mcp.core.secret_values import current_masker
from stardust_mcp.monitor.traces import batch, fragments, labels, release_tallies, retention, sampling, stats


def ingest(app: App, request: ExportTraceServiceRequest) -> ExportTraceServiceResponse:
    received = batch.read(request, current_masker())
    remarks = [f"{count} rejected: {reason}." for reason, count in received.rejected.items()]
    if timings := received.timings:
        packed = fragments.pack(timings)
        with transaction.atomic():
            # One request of an app at a time: its caps hold exactly, and upserts cannot deadlock.
            App.objects.select_for_update(no_key=True).filter(pk=app.pk).values_list("pk").first()
            folded = labels.fold_excess(app, timings)
            stats.add(app, timings)
            release_tallies.add(app, timings)
            sampling.offer(app, timings)
            fragments.hold(app, packed)
        if folded:
            remarks.append(
                f"{folded} counted as {labels.OTHER}: the app has {settings.STARDUST_MAX_OPERATIONS} operation names "
                "already (STARDUST_MAX_OPERATIONS). Keep ids out of span names."
            )
        if min(each.minute for each in timings) < time.time() - retention.FIGURES["day"].total_seconds():
            remarks.append("Some spans are older than figures are kept, and will be removed; check the clock.")
    if not remarks:
        return ExportTraceServiceResponse()
    partly = ExportTracePartialSuccess(rejected_spans=received.rejected.total(), error_message=" ".join(remarks))
    return ExportTraceServiceResponse(partial_success=partly)
