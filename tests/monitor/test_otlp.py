"""POST /v1/traces, as the OTLP specification defines it."""

import gzip
import json
import os
import time

import pytest
from django.db import OperationalError
from google.rpc.status_pb2 import Status
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from stardust_mcp.monitor.models import Figure
from stardust_mcp.monitor.traces import fragments, limits, otlp
from tests.monitor.spans import PROTOBUF, request_of, span

JSON = "application/json"
TRACE_ID = "5B8EFFF798038103D269B633813FC60C"


def json_request(**changes):
    now = time.time_ns() - 10**9
    one = {
        "traceId": TRACE_ID,
        "spanId": "EEE19B7EC3C1B174",
        "parentSpanId": "",
        "name": "GET /cart",
        "kind": 2,
        "startTimeUnixNano": str(now),
        "endTimeUnixNano": now + 12_500_000,
        "status": {"code": 2},
        "attributes": [{"key": "rows", "value": {"intValue": "3"}}],
        "events": [{"name": "retry", "timeUnixNano": str(now)}],
        "links": [{"traceId": TRACE_ID, "spanId": "EEE19B7EC3C1B173"}],
        "aFieldOfTomorrow": {"x": 1},
    }
    return {"resourceSpans": [{"resource": {"attributes": []}, "scopeSpans": [{"spans": [one | changes]}]}]}


def message_of(reply):
    return reply.json()["message"] if reply["Content-Type"] == JSON else Status.FromString(reply.content).message


@pytest.mark.parametrize("compression", [Compression.NoCompression, Compression.Gzip])
def test_the_official_sdk_exports_and_the_search_gives_exact_figures(
    server, sender, agent, midnight, compression, monkeypatch
):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"{server.url}/v1/traces")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_HEADERS", f"Authorization=Bearer%20{sender.secret}")
    provider = TracerProvider(resource=Resource({"service.instance.id": "web-1"}), shutdown_on_exit=False)
    exporter = OTLPSpanExporter(compression=compression, timeout=60)
    provider.add_span_processor(BatchSpanProcessor(exporter, max_export_batch_size=64))
    tracer, began = provider.get_tracer("shop"), int(midnight) * 10**9
    for ms in range(1, 101):
        call = tracer.start_span("POST /pay", kind=trace.SpanKind.SERVER, start_time=began)
        tracer.start_span("charge", trace.set_span_in_context(call), start_time=began).end(began + ms * 500_000)
        if ms % 25 == 1:
            call.set_status(trace.StatusCode.ERROR, "declined")
        call.end(began + ms * 10**6)
    assert provider.force_flush()
    provider.shutdown()

    records = agent.invoke("monitor_trace_search", app_id="checkout", start="2d")["records"]

    keys = ("name", "client_id", "total", "errors", "error_rate", "min_cost", "avg_cost", "max_cost")
    assert [tuple(record[key] for key in keys) for record in records] == [
        ("POST /pay", "web-1", 100, 4, 4.0, 1.0, 50.5, 100.0),
        ("charge", "web-1", 100, 0, 0.0, 0.5, 25.25, 50.0),
    ]
    slowest = agent.invoke("monitor_trace_get", trace_id=records[0]["sample_trace_ids"][0])
    assert slowest["trace_id"] == f"{call.get_span_context().trace_id:032x}"
    assert [(each["name"], each["cost"]) for each in slowest["spans"]] == [("POST /pay", 100), ("charge", 50)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_json_has_hex_ids_and_may_hold_unknown_fields(sender, agent, encoding):
    reply = sender.post(json.dumps(json_request()).encode(encoding), "Application/JSON; charset=utf-8")

    assert (reply.status_code, reply["Content-Type"], reply.json()) == (200, JSON, {})
    (shown,) = agent.invoke("monitor_trace_get", trace_id=TRACE_ID)["spans"]
    assert (shown["span_id"], shown["cost"], shown["error"]) == ("eee19b7ec3c1b174", 12.5, True)
    assert shown["attributes"] == {"rows": 3}


@pytest.mark.parametrize(("content_type", "body"), [(PROTOBUF, b""), (JSON, b"{}")])
def test_an_empty_request_succeeds(sender, content_type, body):
    reply = sender.post(body, content_type)

    assert (reply.status_code, reply["Content-Type"], reply.content) == (200, content_type, body)


def test_invalid_spans_are_a_partial_success_and_the_rest_counts(sender):
    invalid = [
        span(trace_id=bytes(16)),
        span(span_id=b"short"),
        span(ms=-1),
        span(start_time_unix_nano=0),
        span(end_time_unix_nano=2**64 - 1),
    ]

    partly = sender.send(span(), *invalid).partial_success

    assert partly.rejected_spans == 5
    assert "2 rejected: its trace id" in partly.error_message
    assert Figure.objects.get(name="GET /", kind="day").total == 1


def test_a_full_success_leaves_partial_success_unset(sender):
    assert not sender.send(span()).HasField("partial_success")


def test_spans_older_than_retention_get_a_warning(sender):
    partly = sender.send(span(at=1)).partial_success

    assert (partly.rejected_spans, "check the clock" in partly.error_message) == (0, True)


@pytest.mark.parametrize(
    ("body", "content_type", "encoding", "status", "cause"),
    [
        (b"\xff\xff\xff", PROTOBUF, "", 400, "protobuf"),
        (b"not gzip", PROTOBUF, "gzip", 400, "gzip"),
        (gzip.compress(b"x" * 100, mtime=0)[:-12], PROTOBUF, "gzip", 400, "gzip"),
        (b"", PROTOBUF, "br", 415, "Content-Encoding"),
        (b"x", "text/plain", "", 415, "Content-Type"),
        (b"[]", JSON, "", 400, "not an object"),
        (b"\xff", JSON, "", 400, "Expecting value"),
        (b"[" * 100_000, JSON, "", 400, "nested"),
        (b'{"resourceSpans": [1]}', JSON, "", 400, "resourceSpans must be a list of objects"),
        (json.dumps(json_request(traceId="W47/95gDgQPSabYzgT/GDA==")), JSON, "", 400, "traceId must be in hex"),
        (json.dumps(json_request(status={"\ud800": 1})), JSON, "", 400, "JSON"),
        (json.dumps(json_request(endTimeUnixNano=10**30)), JSON, "", 400, "endTimeUnixNano"),
    ],
    ids=lambda value: str(value)[:20].encode("ascii", "backslashreplace").decode(),
)
def test_a_refusal_is_a_status_message_that_names_the_cause(sender, body, content_type, encoding, status, cause):
    reply = sender.post(body, content_type, **{"Content-Encoding": encoding})

    assert (reply.status_code, reply["Content-Type"]) == (status, JSON if content_type == JSON else PROTOBUF)
    assert cause in message_of(reply)


@pytest.mark.parametrize("encoding", ["identity", "gzip"])
def test_the_size_is_capped_after_decompression_too(sender, settings, encoding):
    settings.STARDUST_MAX_BODY_BYTES = 10_000
    body = request_of(span("x" * 25_000)).SerializeToString()

    reply = sender.post(gzip.compress(body) if encoding == "gzip" else body, **{"Content-Encoding": encoding})

    assert (reply.status_code, "STARDUST_MAX_BODY_BYTES" in message_of(reply)) == (413, True)


def test_the_number_of_spans_is_capped(sender):
    too_many = {"scopeSpans": [{"spans": [{}] * (limits.MAX_ITEMS + 1)}]}

    assert sender.post(json.dumps({"resourceSpans": [too_many]}), JSON).status_code == 413
    assert sender.post(request_of(*[{}] * (limits.MAX_ITEMS + 1)).SerializeToString()).status_code == 413


@pytest.mark.parametrize("content_type", [PROTOBUF, JSON])
@pytest.mark.parametrize(
    "fields",
    [
        {"events": [{}] * 20_001},
        {"links": [{}] * 20_001},
        {"events": [{"attributes": [{}] * 20_001}]},
        {"attributes": [{"value": {"array_value": {"values": [{}] * 20_001}}}]},
    ],
    ids=["events", "links", "attributes of an event", "items of a value"],
)
def test_every_list_is_capped(sender, content_type, fields):
    body = request_of(fields).SerializeToString() if content_type == PROTOBUF else json.dumps(json_request(**fields))

    reply = sender.post(body, content_type)

    assert (reply.status_code, "20000 items" in message_of(reply)) == (413, True)


@pytest.mark.parametrize("content_type", [PROTOBUF, JSON])
def test_many_short_lists_are_capped_together(sender, content_type, monkeypatch):
    monkeypatch.setattr(limits, "MAX_VALUES", 1000)
    request = request_of(*[{"events": [{}] * 100}] * 11)

    reply = sender.post(otlp.encode(request, content_type), content_type)

    assert (reply.status_code, "1000 values" in message_of(reply)) == (413, True)


def test_a_gzipped_batch_may_be_as_large_as_a_collector_takes(sender):
    body = request_of(*(span(attributes={"db.statement": "x" * 52_000}) for _ in range(400))).SerializeToString()
    assert 19 * 2**20 < len(body) < 20 * 2**20

    assert sender.post(gzip.compress(body, 1), **{"Content-Encoding": "gzip"}).status_code == 200
    assert Figure.objects.filter(name="GET /", kind="day").get().total == 400


@pytest.mark.parametrize(("content_type", "written"), [(PROTOBUF, b"\xe9"), (JSON, b"\xe9"), (JSON, rb"\udce9")])
def test_text_that_is_not_utf8_loses_no_span(sender, agent, content_type, written):
    attributes = [{"key": "city", "value": {"stringValue": "Orl~ans, 東京"}}]
    document = json_request(name="GET /caf~", attributes=attributes)
    body = json.dumps(document, ensure_ascii=False).encode()
    if content_type == PROTOBUF:
        body = otlp.decode(body, JSON).SerializeToString()
    body = body.replace(b"caf~", b"caf" + written).replace(b"Orl~", b"Orl" + written)

    assert sender.post(body, content_type).status_code == 200

    (shown,) = agent.invoke("monitor_trace_get", trace_id=TRACE_ID)["spans"]
    assert (shown["name"], shown["attributes"]) == ("GET /caf?", {"city": "Orl?ans, 東京"})


def test_neither_no_secret_nor_a_token_may_send(sender, agent):
    for authorization in ("", f"Bearer {agent.secret}"):
        reply = sender.post(request_of(span()).SerializeToString(), Authorization=authorization)

        assert (reply.status_code, reply["WWW-Authenticate"]) == (401, "Bearer")
        assert "secret" in message_of(reply)
    assert not Figure.objects.exists()


def test_a_failing_database_asks_for_a_retry_and_counts_nothing(sender, monkeypatch):
    def fail(*_):
        raise OperationalError("database is locked")

    monkeypatch.setattr(fragments, "hold", fail)

    reply = sender.post(request_of(span()).SerializeToString())

    assert (reply.status_code, reply["Retry-After"]) == (503, "5")
    assert not Figure.objects.exists()


ANY_JSON = st.recursive(
    st.sampled_from([None, True, -1, 2**31, 2**64, 10**400, 1e308, 0.5, "", "\0", "\ud800", "NaN", "1e999", "ab"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["key", "value", "values", "code", "doubleValue", "arrayValue", "[x]", "\ud800"]), inner
        )
    ),
    max_leaves=4,
)
QUICK = settings(
    max_examples=int(os.environ.get("STARDUST_TEST_EXAMPLES", 60)),
    deadline=None,
    derandomize=True,
    suppress_health_check=list(HealthCheck),
)


@QUICK
@given(st.sampled_from(list(json_request()["resourceSpans"][0]["scopeSpans"][0]["spans"][0])), ANY_JSON)
def test_no_json_value_crashes_it(sender, field, value):
    assert sender.post(json.dumps(json_request(**{field: value})), JSON).status_code in (200, 400)


@QUICK
@given(st.integers(0, 200), st.binary(min_size=1, max_size=3))
def test_no_damaged_protobuf_crashes_it(sender, place, noise):
    body = request_of(span(attributes={"k": "v"}, error=True)).SerializeToString()
    place %= len(body)

    assert sender.post(body[:place] + noise + body[place + len(noise) :]).status_code in (200, 400)
