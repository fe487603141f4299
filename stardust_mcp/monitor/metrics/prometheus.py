"""A client of Prometheus's HTTP API. It follows no redirect, and bounds each answer's size and time."""

import http.client
import json
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, TypeVar
from urllib.parse import urlencode, urlsplit

from stardust_mcp.protocol.failures import Failed, Failure, InvalidParams, TimedOut

TIME_LIMIT = 20
MAX_ANSWER_BYTES = 8 * 1024 * 1024

T = TypeVar("T")
Point = tuple[datetime, float]  # the value may be NaN or infinite

_NARROW = "Narrow the query by labels, aggregate it, or use a shorter range or a longer step."


@dataclass(frozen=True)
class Series:
    labels: dict[str, str]
    points: list[Point]  # oldest first, and never empty


@dataclass(frozen=True)
class Answer:
    series: list[Series]
    warnings: list[str]


@dataclass(frozen=True)
class Prometheus:
    """Every method raises a Failure that names the source. A bad query is InvalidParams, in Prometheus's own words."""

    name: str
    url: str
    bearer_token: str = field(default="", repr=False)
    time_limit: float = TIME_LIMIT

    def query(self, promql: str, at: datetime | None = None) -> Answer:
        """Without `at`, by the source's own clock."""
        params = {"query": promql, "time": _unix(at), "timeout": self.time_limit}
        return self._ask("POST", "query", params, _read_answer)

    def query_range(self, promql: str, start: datetime, end: datetime, step: str | float) -> Answer:
        """`step` is seconds, or a duration such as 5m."""
        params = {"query": promql, "start": _unix(start), "end": _unix(end), "step": step, "timeout": self.time_limit}
        return self._ask("POST", "query_range", params, _read_answer)

    def metric_names(self) -> list[str]:
        return self._ask("GET", "label/__name__/values", {}, _read_names)

    def _ask(self, method: str, endpoint: str, params: Mapping[str, object], read: Callable[[Any], T]) -> T:
        status, content = self._request(method, endpoint, params)
        try:
            document = json.loads(content)
            if document["status"] == "success":
                return read(document)
            raise self._refusal(str(document["errorType"]), str(document["error"]))
        except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError):
            # The body is never shown: it may be some other server's.
            raise Failed(f"The metric source {self.name} answered HTTP {status}. {_advice_for(status)}") from None

    def _refusal(self, kind: str, text: str) -> Failure:
        failure = {"bad_data": InvalidParams, "timeout": TimedOut}.get(kind, Failed)
        return failure(f"The metric source {self.name} says: {text}")

    def _request(self, method: str, endpoint: str, params: Mapping[str, object]) -> tuple[int, bytes]:
        url, deadline = urlsplit(self.url), time.monotonic() + self.time_limit
        connect = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        form = urlencode({name: value for name, value in params.items() if value is not None})
        headers = {"Accept": "application/json", "Content-Type": "application/x-www-form-urlencoded"}
        if self.bearer_token:
            headers["Authorization"] = f"Bearer {self.bearer_token}"
        try:
            with closing(connect(url.netloc, timeout=self.time_limit)) as connection:
                connection.connect()
                with _cut_off_at(deadline, connection.sock):
                    connection.request(method, f"{url.path.rstrip('/')}/api/v1/{endpoint}", form or None, headers)
                    with connection.getresponse() as response:
                        content = response.read(MAX_ANSWER_BYTES + 1)
        except TimeoutError:
            raise TimedOut(f"The metric source {self.name} did not answer within {self.time_limit:g} s.") from None
        except OSError as error:
            raise Failed(f"The metric source {self.name} cannot be reached: {error.strerror or error}.") from None
        except http.client.HTTPException:
            raise Failed(f"The metric source {self.name} did not send a whole HTTP answer.") from None
        if len(content) > MAX_ANSWER_BYTES:
            raise Failed(f"The metric source {self.name} answered with over {MAX_ANSWER_BYTES >> 20} MiB. {_NARROW}")
        return response.status, content


@contextmanager
def _cut_off_at(deadline: float, connected: socket.socket) -> Iterator[None]:
    """A socket's own timeout holds for each read, so a server that trickles would never meet it."""

    def cut_off() -> None:
        with suppress(OSError):
            socket.socket.shutdown(connected, socket.SHUT_RDWR)  # below TLS, which another thread is reading

    timer = threading.Timer(deadline - time.monotonic(), cut_off)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        if time.monotonic() >= deadline:
            raise TimeoutError


def _unix(moment: datetime | None) -> float | None:
    return round(moment.timestamp(), 3) if moment else None


def _advice_for(status: int) -> str:
    if status in (401, 403):
        return "Its bearer token is missing or wrong. An admin can set it."
    if 300 <= status < 400:
        return "A redirect is not followed. An admin can set its URL to the final address."
    if status >= 500 or status == 429:
        return "It, or a proxy before it, is unwell or not ready."
    return "The answer is not that of Prometheus's API. An admin can check its URL."


def _read_names(document: Any) -> list[str]:
    names = document.get("data") or []
    if not isinstance(names, list):
        raise TypeError("Not a list of names.")
    return sorted(map(str, names))


def _read_answer(document: Any) -> Answer:
    kind, result = document["data"]["resultType"], document["data"]["result"] or []
    if kind == "string":
        raise InvalidParams("The query gives a string, not numbers.", field="query")
    found = [_read_series(each) for each in ([{"value": result}] if kind == "scalar" else result)]
    warnings = [str(each) for key in ("warnings", "infos") for each in document.get(key) or ()]
    if histograms := sum(not series.points for series in found):
        warnings.insert(0, f"{histograms} native histograms are left out. Use histogram_quantile or histogram_count.")
    return Answer([series for series in found if series.points], warnings)


def _read_series(written: Any) -> Series:
    pairs = [written["value"]] if "value" in written else written.get("values", ())
    labels = {name: str(value) for name, value in written.get("metric", {}).items()}
    return Series(labels, [(datetime.fromtimestamp(moment, UTC), float(value)) for moment, value in pairs])
