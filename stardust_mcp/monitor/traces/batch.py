"""The spans of one request, checked and reduced to what figures and samples need."""

import time
from collections import Counter
from dataclasses import dataclass, field
from functools import cache

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from stardust_mcp.core.masking import Masker
from stardust_mcp.core.text import storable
from stardust_mcp.monitor.models.traces import MAX_CLIENT, MAX_NAME
from stardust_mcp.releases.verification import labels

UNNAMED = "(unnamed)"
NANOSECONDS = 10**9
MAX_CLOCK_LEAD = 3600  # seconds

_CLIENT_ATTRIBUTES = ("service.instance.id", "host.name")
_ENTRY_KINDS = (Span.SPAN_KIND_SERVER, Span.SPAN_KIND_CONSUMER)


@dataclass(slots=True)
class Timing:
    trace_id: str
    name: str
    client: str
    minute: int  # when it starts, in seconds since 1970
    cost: float  # ms
    error: bool
    is_call: bool
    span: Span
    release: str  # the label that the platform gave its process
    service_version: str


@dataclass
class Batch:
    timings: list[Timing] = field(default_factory=list)
    rejected: Counter[str] = field(default_factory=Counter)  # by reason


def read(request: ExportTraceServiceRequest, masker: Masker) -> Batch:
    batch, latest = Batch(), time.time_ns() + MAX_CLOCK_LEAD * NANOSECONDS
    name_of = cache(lambda written: operation_name(written, masker))
    for resource in request.resource_spans:
        client = storable(masker.text(_attribute(resource.resource, *_CLIENT_ATTRIBUTES)))[:MAX_CLIENT]
        release = _attribute(resource.resource, labels.ATTRIBUTE)
        service_version = _attribute(resource.resource, "service.version")
        for span in (span for scope in resource.scope_spans for span in scope.spans):
            trace_id, start, end = span.trace_id, span.start_time_unix_nano, span.end_time_unix_nano
            if not (_is_id(trace_id, 16) and _is_id(span.span_id, 8)):
                batch.rejected["its trace id or span id is missing, zero or of the wrong length"] += 1
            elif not 0 < start <= end:
                batch.rejected["it has no start time, or ends before it starts"] += 1
            elif end > latest:
                batch.rejected["it ends more than an hour from now; check the clock"] += 1
            else:
                timing = Timing(
                    trace_id=trace_id.hex(),
                    name=name_of(span.name),
                    client=client,
                    minute=start // (60 * NANOSECONDS) * 60,
                    cost=(end - start) / 1e6,
                    error=has_failed(span),
                    is_call=span.kind in _ENTRY_KINDS or not any(span.parent_span_id),
                    span=span,
                    release=release,
                    service_version=service_version,
                )
                batch.timings.append(timing)
    return batch


def operation_name(written: str, masker: Masker) -> str:
    return storable(masker.text(written)).strip()[:MAX_NAME] or UNNAMED


def has_failed(span: Span) -> bool:
    return span.status.code == Status.STATUS_CODE_ERROR


def _is_id(value: bytes, length: int) -> bool:
    return len(value) == length and any(value)


def _attribute(resource: Resource, *keys: str) -> str:
    """The first of these that it has."""
    found = {each.key: each.value.string_value for each in resource.attributes if each.key in keys}
    return next(filter(None, map(found.get, keys)), "")
