"""Spans a second through POST /v1/traces on SQLite, from two exporters that send the SDKs' default batches."""

import base64
import gzip
import http.client
import json
import os
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.client import Client
from benchmarks.figures import Figure, progress
from benchmarks.installation import Installation, installation

SECONDS = 10
EXPORTERS = 2
BATCH = 512
OPERATIONS = 50
CASES = [("protobuf", 8, 5000), ("protobuf", 1, 5000), ("json", 8, None)]  # encoding, spans in a trace, target

_MARK = b"\xee" * 12  # starts each trace id of a template


def run() -> Iterator[Figure]:
    for encoding, trace_length, target in CASES:
        progress(f"{encoding}, traces of {trace_length}")
        with installation() as ours:
            rate, spans = _measure(ours, encoding, trace_length)
        what = f"OTLP ingest, {encoding}, {trace_length} span(s) a trace"
        yield Figure(what, rate, "spans/s", f"{spans:,} sent and counted", at_least=target)


def _measure(ours: Installation, encoding: str, trace_length: int) -> tuple[float, int]:
    ours.machine.apply(apps=[{"name": "measured-app"}])
    headers = {
        "Authorization": f"Bearer {ours.machine.run('app', 'issue-secret', 'measured-app', '--ingest-only')}",
        "Content-Type": "application/json" if encoding == "json" else "application/x-protobuf",
        "Content-Encoding": "gzip",
    }

    def export(_exporter: int) -> int:
        connection, sent = http.client.HTTPConnection("127.0.0.1", ours.server.port, timeout=120), 0
        for body in _bodies(encoding, trace_length):
            connection.request("POST", "/v1/traces", gzip.compress(body, 1), headers)
            reply = connection.getresponse()
            assert (reply.status, reply.read()) in ((200, b""), (200, b"{}")), reply.status
            sent += BATCH
            if time.perf_counter() > began + SECONDS:
                break
        return sent

    began = time.perf_counter()
    with ThreadPoolExecutor(EXPORTERS) as threads:
        spans = sum(threads.map(export, range(EXPORTERS)))
    seconds = time.perf_counter() - began
    records = Client(ours.server.port, ours.secret).invoke("monitor_trace_search", page_size=100)["records"]
    assert sum(record["total"] for record in records) == spans
    return spans / seconds, spans


def _bodies(encoding: str, trace_length: int) -> Iterator[bytes]:
    """One template with random trace ids filled in, since the sender shares the machine with what it measures."""
    written = bytes.hex if encoding == "json" else lambda raw: base64.b64encode(raw).decode()
    spans = [_span(number, number - number % trace_length, written) for number in range(BATCH)]
    request = {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}
    if encoding == "json":
        pieces = re.split(b"(%s.{8})" % _MARK.hex().encode(), json.dumps(request).encode())
    else:
        pieces = re.split(b"(?s)(%s.{4})" % _MARK, ParseDict(request, ExportTraceServiceRequest()).SerializeToString())
    marks = pieces[1::2]
    while True:
        fresh = {mark: os.urandom(16).hex().encode() if encoding == "json" else os.urandom(16) for mark in set(marks)}
        pieces[1::2] = map(fresh.__getitem__, marks)
        yield b"".join(pieces)


def _span(number: int, root: int, written: Callable[[bytes], str]) -> dict[str, Any]:
    start = time.time_ns() - 10**9
    return {
        "traceId": written(_MARK + root.to_bytes(4)),
        "spanId": written((number + 1).to_bytes(8)),
        "parentSpanId": written((root + 1).to_bytes(8)) if number != root else "",
        "name": f"GET /operation/{number % OPERATIONS}",
        "startTimeUnixNano": str(start),
        "endTimeUnixNano": str(start + (number % 97 + 1) * 10**6),
        "status": {"code": 2 if number % 101 == 0 else 0},
        "attributes": [{"key": f"http.key{n}", "value": {"stringValue": os.urandom(10).hex()}} for n in range(8)],
    }
