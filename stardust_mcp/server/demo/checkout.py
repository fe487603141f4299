"""A small web app that reports traces to Stardust MCP and takes commands from it. It needs only Python.

Its config: GREETING; PAYMENT_MS, how long a payment takes; FAIL_EVERY, which payment fails (0: none).
A value that is not a number ends it at once, which is one way to watch a rollback.
Its argument is a JSON file with the opening hours, which it reads for each page: something for file_edit to change.
"""

import itertools
import json
import os
import queue
import secrets
import sys
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

PORT = int(os.environ["PORT"])
PAYMENT_MS = int(os.environ.get("PAYMENT_MS", "20"))
FAIL_EVERY = int(os.environ.get("FAIL_EVERY", "0"))
CLIENT = f"checkout@{PORT}"

Span = dict[str, Any]
finished: queue.Queue[Span] = queue.Queue()
payments = itertools.count(1)
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Declined(Exception):
    pass


@contextmanager
def span(name: str, parent: Span | None = None) -> Iterator[Span]:
    """In OTLP's JSON form. A real app would use an OpenTelemetry SDK."""
    new: Span = {"name": name, "spanId": secrets.token_hex(8), "startTimeUnixNano": str(time.time_ns())}
    new |= {"traceId": parent["traceId"], "parentSpanId": parent["spanId"]} if parent else {}
    new.setdefault("traceId", secrets.token_hex(16))
    try:
        yield new
    except Declined as error:
        new["status"] = {"code": 2, "message": str(error)}
        raise
    finally:
        finished.put(new | {"endTimeUnixNano": str(time.time_ns())})


def take_order() -> str:
    with span("GET /order") as order:
        with span("load cart", order):
            time.sleep(0.003)
        with span("charge card", order):
            time.sleep(PAYMENT_MS / 1000)
            if FAIL_EVERY and next(payments) % FAIL_EVERY == 0:
                raise Declined(f"The payment was declined, as FAIL_EVERY={FAIL_EVERY} asks.")
    return "Thank you."


def front_page() -> str:
    notice = Path("notice")  # the runbook show_notice writes it
    return notice.read_text() if notice.exists() else os.environ.get("GREETING", "Hello")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        try:
            status, text = 200, take_order() if self.path == "/order" else front_page()
        except Declined as error:
            status, text = 502, str(error)
        hours = json.loads(Path(sys.argv[1]).read_text())
        body = json.dumps({"message": text, "hours": hours, "version": os.environ.get("RELEASE_VERSION")}).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def tell_platform(path: str, body: object) -> Any:
    headers = {"Authorization": f"Bearer {os.environ['PLATFORM_SECRET']}", "Content-Type": "application/json"}
    request = urllib.request.Request(os.environ["PLATFORM_URL"] + path, json.dumps(body).encode(), headers)
    with direct.open(request, timeout=30) as reply:
        return json.loads(reply.read() or "{}")


def export_spans() -> None:
    names = {"service.instance.id": CLIENT, "service.version": os.environ.get("RELEASE_VERSION", "")}
    resource = {"attributes": [{"key": key, "value": {"stringValue": name}} for key, name in names.items()]}
    if spans := [finished.get() for _ in range(finished.qsize())]:
        tell_platform("/v1/traces", {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]})


def answer_commands() -> None:
    for order in tell_platform("/api/v1/commands/poll", {"client": CLIENT})["commands"]:
        known = order["command"] == "ping"
        answer = {"status": "done", "reply": "pong"} if known else {"status": "error", "reply": "I know only ping."}
        tell_platform(f"/api/v1/commands/{order['id']}/reply", answer)


def play_customer() -> None:
    direct.open(f"http://127.0.0.1:{PORT}/order", timeout=30).close()


def repeat(work: Callable[[], None], seconds: float) -> None:
    while True:
        with suppress(OSError, HTTPException):  # the platform may be restarting
            work()
        time.sleep(seconds)


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", PORT), Handler)
    for task in ((export_spans, 1), (answer_commands, 1), (play_customer, 0.5)):
        threading.Thread(target=repeat, args=task, daemon=True).start()
    server.serve_forever()
