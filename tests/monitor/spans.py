"""OTLP requests, built by hand and sent through Django's whole stack."""

import itertools
import time

from django.test import Client
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from stardust_mcp.catalog import credentials
from stardust_mcp.core.actor import SYSTEM

PROTOBUF = "application/x-protobuf"
_ids = itertools.count(1)


def span(name="GET /", ms=10, *, error=False, parent=None, at=None, attributes=None, **fields):
    """`at` is its start in seconds since 1970, by default that of its parent or a second ago."""
    start = round(at * 1000) * 10**6 if at else parent.start_time_unix_nano if parent else time.time_ns() - 10**9
    defaults = {
        "trace_id": parent.trace_id if parent else next(_ids).to_bytes(16),
        "span_id": next(_ids).to_bytes(8),
        "parent_span_id": parent.span_id if parent else b"",
        "start_time_unix_nano": start,
        "end_time_unix_nano": start + round(ms * 10**6),
        "status": {"code": 2 if error else 0},
        "attributes": _pairs(attributes or {}),
    }
    return Span(name=name, **defaults | fields)


def request_of(*spans, client="web-1"):
    resource = {"attributes": _pairs({"service.instance.id": client})}
    return ExportTraceServiceRequest(resource_spans=[{"resource": resource, "scope_spans": [{"spans": spans}]}])


def _pairs(attributes):
    return [{"key": key, "value": {"string_value": value}} for key, value in attributes.items()]


class Sender:
    """An app with an ingest-only secret."""

    def __init__(self, app):
        self.app, self.secret = app, credentials.issue(SYSTEM, app, ingest_only=True)

    def post(self, body, content_type=PROTOBUF, path="/v1/traces", **headers):
        headers = {"Authorization": f"Bearer {self.secret}"} | headers
        return Client().generic("POST", path, body, headers=headers, CONTENT_TYPE=content_type)

    def send(self, *spans, **resource):
        reply = self.post(request_of(*spans, **resource).SerializeToString())
        assert reply.status_code == 200, reply.content
        return ExportTraceServiceResponse.FromString(reply.content)
