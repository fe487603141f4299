"""OTLP/HTTP's two encodings, as https://opentelemetry.io/docs/specs/otlp/ defines them."""

import base64
import gzip
import io
import zlib
from collections.abc import Iterator
from typing import Any

from django.conf import settings
from google.protobuf import json_format
from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from stardust_mcp.monitor.traces import limits, wire
from stardust_mcp.monitor.traces.limits import Refused
from stardust_mcp.protocol import jsontext

PROTOBUF = "application/x-protobuf"
JSON = "application/json"

_IDS = ("traceId", "spanId", "parentSpanId")
_EXPANSION = 2.5  # makes 20 MiB of the default 8, which is what a Collector takes, and passes on gzipped


def decode(body: bytes, content_type: str, content_encoding: str = "") -> ExportTraceServiceRequest:
    if content_type not in (PROTOBUF, JSON):
        raise Refused(415, f"Content-Type must be {PROTOBUF} or {JSON}.")
    body = _decompress(body, content_encoding.strip().lower())
    return _from_json(body) if content_type == JSON else _from_protobuf(body)


def encode(message: Message, content_type: str) -> bytes:
    if content_type == JSON:
        return json_format.MessageToJson(message, indent=None).encode()
    return message.SerializeToString()


def _decompress(body: bytes, encoding: str) -> bytes:
    if encoding in ("", "identity"):
        return body
    if encoding != "gzip":
        raise Refused(415, "Content-Encoding must be gzip, or absent.")
    limit = int(_EXPANSION * settings.STARDUST_MAX_BODY_BYTES)
    try:
        plain = gzip.GzipFile(fileobj=io.BytesIO(body)).read(limit + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise Refused(400, f"The body is not valid gzip: {error}") from None
    if len(plain) > limit:
        raise Refused(413, f"The body unpacks to over {limit} bytes ({_EXPANSION} times STARDUST_MAX_BODY_BYTES).")
    return plain


def _from_protobuf(body: bytes) -> ExportTraceServiceRequest:
    try:
        request = _parse(body)
    except DecodeError:
        raise Refused(400, "The body is not an ExportTraceServiceRequest in protobuf.") from None
    resources = request.resource_spans
    limits.check_items(sum(len(resource.scope_spans) for resource in resources), "A request")
    limits.check_items(sum(len(scope.spans) for resource in resources for scope in resource.scope_spans), "A request")
    return request


def _parse(body: bytes) -> ExportTraceServiceRequest:
    wire.check_counts(body, ExportTraceServiceRequest.DESCRIPTOR)
    try:
        return ExportTraceServiceRequest.FromString(body)
    except DecodeError:
        return ExportTraceServiceRequest.FromString(wire.with_valid_text(body, ExportTraceServiceRequest.DESCRIPTOR))


def _from_json(body: bytes) -> ExportTraceServiceRequest:
    limits.check_values(sum(map(body.count, b",[{")))  # one of these comes before each value
    try:
        document = _checked(jsontext.loads(body.decode("utf-8-sig", "surrogateescape") or "{}"), "The body")
        if not isinstance(document, dict):
            raise ValueError("it is not an object")
        resources = list(_objects([document], "resourceSpans"))
        scopes = list(_objects(resources, "scopeSpans"))
        spans = list(_objects(scopes, "spans"))
        limits.check_items(max(len(scopes), len(spans)), "A request")
        for span in spans:
            span.pop("links", None)  # nothing shows them
            span.update({key: _as_base64(key, span[key]) for key in _IDS if span.get(key)})
        return json_format.ParseDict(document, ExportTraceServiceRequest(), ignore_unknown_fields=True)
    except RecursionError:
        raise Refused(400, "The JSON is nested too deeply.") from None
    # The library lets built-in errors through: for values of the wrong type or size, and half a character in a key.
    except (
        json_format.Error,
        ValueError,
        TypeError,
        AttributeError,
        OverflowError,
        SystemError,
    ) as error:
        cause = jsontext.printable(str(error), 300)
        raise Refused(400, f"The body is not an ExportTraceServiceRequest in JSON: {cause}") from None


def _objects(parents: list[dict[str, Any]], key: str) -> Iterator[dict[str, Any]]:
    for parent in parents:
        children = parent.get(key) or []
        if not isinstance(children, list) or not all(isinstance(child, dict) for child in children):
            raise ValueError(f"{key} must be a list of objects")
        yield from children


def _as_base64(key: str, written: Any) -> str:
    """OTLP writes ids in hex, where protobuf's own JSON has base64."""
    try:
        return base64.b64encode(bytes.fromhex(written)).decode()
    except (TypeError, ValueError):
        raise ValueError(f"{key} must be in hex, not {jsontext.excerpt(written)}") from None


def _checked(value: Any, name: str) -> Any:
    """With its lists counted, and a question mark for what is no character."""
    if isinstance(value, dict):
        for key, inner in value.items():
            value[key] = _checked(inner, key)
    elif isinstance(value, list):
        limits.check_items(len(value), jsontext.printable(name))
        value[:] = [_checked(inner, name) for inner in value]
    elif isinstance(value, str) and not value.isascii():
        return value.encode(errors="replace").decode()
    return value
