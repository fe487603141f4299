"""One trace, put together from its fragments and masked."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from django.db.models import QuerySet
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from stardust_mcp.catalog.models import App
from stardust_mcp.core.masking import Masker
from stardust_mcp.core.secret_values import current_masker
from stardust_mcp.core.text import head_and_tail, storable
from stardust_mcp.monitor.models import Fragment
from stardust_mcp.monitor.traces import batch, fragments
from stardust_mcp.protocol import jsontext

MAX_SPANS = 1000
MAX_ATTRIBUTES = 32
MAX_EVENTS = 8
MAX_VALUE = 1000  # characters
_MAX_READ_BYTES = 8 * fragments.MAX_TRACE_BYTES
_KINDS = {number: name.removeprefix("SPAN_KIND_").lower() for name, number in Span.SpanKind.items()}


@dataclass(frozen=True)
class Event:
    name: str
    offset: float
    attributes: dict[str, Any]


@dataclass(frozen=True)
class Branch:
    """One span in its place. Times are in ms, and offsets count from the start of the trace."""

    span_id: str
    parent_span_id: str | None
    depth: int
    app: App
    client: str
    name: str
    kind: str
    offset: float
    cost: float
    own_cost: float  # what none of its children accounts for
    error: bool
    message: str
    attributes: dict[str, Any]
    events: list[Event]


@dataclass(frozen=True)
class Trace:
    start_time: datetime
    cost: float
    span_count: int
    errors: int
    truncated: bool
    branches: list[Branch]  # each parent before its children, siblings by their start


@dataclass(frozen=True)
class _Found:
    span: Span
    fragment: Fragment

    @property
    def start(self) -> int:
        return self.span.start_time_unix_nano

    @property
    def end(self) -> int:
        return self.span.end_time_unix_nano


def assemble(pieces: QuerySet[Fragment], max_spans: int = MAX_SPANS) -> Trace | None:
    """Past `max_spans`, the failed and the slowest spans are shown."""
    found, cut = _load(pieces)
    if not found:
        return None
    children: dict[bytes, list[_Found]] = defaultdict(list)
    for each in found:
        children[each.span.parent_span_id].append(each)
    worst = heapq.nlargest(max_spans, found, key=lambda it: (batch.has_failed(it.span), it.end - it.start))
    shown, began, masker = set(map(id, worst)), found[0].start, current_masker()
    return Trace(
        start_time=datetime.fromtimestamp(began / batch.NANOSECONDS, UTC),
        cost=_ms(max(each.end for each in found) - began),
        span_count=len(found),
        errors=sum(batch.has_failed(each.span) for each in found),
        truncated=cut or len(found) > max_spans,
        branches=[
            _branch(each, depth, children[each.span.span_id], began, masker)
            for each, depth in _depth_first(found, children)
            if id(each) in shown
        ],
    )


def _load(pieces: QuerySet[Fragment]) -> tuple[list[_Found], bool]:
    """The spans by their start, each once although a client may have sent it twice."""
    found, cut, room = {}, False, _MAX_READ_BYTES
    for fragment in pieces.select_related("app").order_by("-pk").iterator(chunk_size=20):
        if (room := room - fragment.size) < 0:
            cut = True
            break
        cut |= fragment.cut
        found.update({(fragment.app_id, span.span_id): _Found(span, fragment) for span in fragments.unpack(fragment)})
    return sorted(found.values(), key=lambda it: (it.start, -it.end)), cut


def _depth_first(found: list[_Found], children: dict[bytes, list[_Found]]) -> Iterator[tuple[_Found, int]]:
    """A span whose parent is missing counts as a root, and so does the first of a circle of parents."""
    span_ids, placed = {each.span.span_id for each in found}, set()
    for root in sorted(found, key=lambda it: it.span.parent_span_id in span_ids):
        stack = [(root, 0)]
        while stack:
            each, depth = stack.pop()
            if id(each) not in placed:
                placed.add(id(each))
                yield each, depth
                stack += [(child, depth + 1) for child in reversed(children[each.span.span_id])]


def _branch(found: _Found, depth: int, children: list[_Found], began: int, masker: Masker) -> Branch:
    span = found.span
    return Branch(
        span_id=span.span_id.hex(),
        parent_span_id=span.parent_span_id[:8].hex() if any(span.parent_span_id) else None,
        depth=depth,
        app=found.fragment.app,
        client=found.fragment.client,
        name=batch.operation_name(span.name, masker),
        kind=_KINDS.get(span.kind, "unspecified"),
        offset=_ms(found.start - began),
        cost=_ms(found.end - found.start),
        own_cost=_ms(_uncovered(found, children)),
        error=batch.has_failed(span),
        message=_short(masker.text(span.status.message)),
        attributes=_attributes(span.attributes[:MAX_ATTRIBUTES], masker),
        events=[
            Event(
                batch.operation_name(event.name, masker),
                _ms(event.time_unix_nano - began),
                _attributes(event.attributes[:MAX_ATTRIBUTES], masker),
            )
            for event in span.events[-MAX_EVENTS:]  # an exception comes last
        ],
    )


def _uncovered(parent: _Found, children: list[_Found]) -> int:
    """Children may overlap each other, and outlast their parent."""
    idle, reached = 0, parent.start
    for child in children:
        idle += max(min(child.start, parent.end) - reached, 0)
        reached = max(reached, child.end)
    return idle + max(parent.end - reached, 0)


def _attributes(pairs: Iterable[KeyValue], masker: Masker) -> dict[str, Any]:
    masked = masker.value({pair.key: _plain(pair.value) for pair in pairs})
    return {_short(key): _scalar(value) for key, value in masked.items()}


def _plain(value: AnyValue) -> Any:
    match which := value.WhichOneof("value"):
        case "array_value":
            return [_plain(item) for item in value.array_value.values]
        case "kvlist_value":
            return {pair.key: _plain(pair.value) for pair in value.kvlist_value.values}
        case "bytes_value":
            return f"({len(value.bytes_value)} bytes)"
    return which and getattr(value, which)


def _scalar(value: Any) -> Any:
    text = jsontext.dumps(value) if isinstance(value, list | dict) else value
    return _short(text) if isinstance(text, str) else text


def _short(text: str) -> str:
    return storable(head_and_tail(text, MAX_VALUE))


def _ms(nanoseconds: int) -> float:
    return round(nanoseconds / 1e6, 3)
