"""Storing spans.

A trace arrives in pieces, children first and from several apps, so whether it is worth keeping shows only at its end.
Every piece is therefore held for a short while, and kept if a sample names its trace by then. Spans are stored as they
came, which is quick, and masked when they are read; hence they are encrypted.
"""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from django.db import connection
from django.db.models import Exists, OuterRef, Sum
from django.utils import timezone
from opentelemetry.proto.trace.v1.trace_pb2 import ScopeSpans, Span, Status

from stardust_mcp.catalog.models import App
from stardust_mcp.core.crypto import derived_key, reading_keys
from stardust_mcp.core.queries import delete_in_batches
from stardust_mcp.monitor.models import Fragment, Sample
from stardust_mcp.monitor.traces.batch import Timing
from stardust_mcp.protocol.failures import Failed

HOLD = timedelta(minutes=2)
MAX_TRACE_BYTES = 512 * 1024  # of one trace from one app

_NONCE = 12
# The ORM would take longer than all the rest of a request.
_INSERT = """
    INSERT INTO monitor_fragment (app_id, held_until, trace_id, client, size, cut, spans)
    VALUES (%s, %s, %s, %s, %s, %s, %s)
"""
_SAMPLED = Exists(Sample.objects.filter(trace_id=OuterRef("trace_id")))


@dataclass(frozen=True, slots=True)
class Packed:
    trace_id: str
    client: str
    cut: bool
    spans: bytes


def pack(timings: list[Timing]) -> list[Packed]:
    """Apart from `hold`, so that it needs no transaction."""
    groups = defaultdict(list)
    for timing in timings:
        groups[timing.trace_id, timing.client].append(timing)
    cipher, packed = _cipher(), []
    for (trace_id, client), group in groups.items():
        plain = ScopeSpans(spans=[each.span for each in group]).SerializeToString()
        if cut := len(plain) > MAX_TRACE_BYTES:
            plain = ScopeSpans(spans=_worst_that_fit(group)).SerializeToString()
        packed.append(Packed(trace_id, client, cut, _encrypt(cipher, plain)))
    return packed


def unpack(fragment: Fragment) -> Sequence[Span]:
    return ScopeSpans.FromString(_open(bytes(fragment.spans))[1]).spans


def reencrypt(stored: bytes) -> bytes:
    """Unchanged if it is under the current key."""
    key, plain = _open(bytes(stored))
    return stored if key == derived_key("spans") else _encrypt(_cipher(), plain)


def hold(app: App, packed: list[Packed]) -> None:
    now = timezone.now()
    if Fragment.objects.filter(held_until__lt=now - HOLD).exists():
        # No worker is clearing up, or it has fallen behind. Holding everything would fill the disk.
        samples = Sample.objects.filter(trace_id__in={each.trace_id for each in packed})
        sampled = set(samples.values_list("trace_id", flat=True))
        packed = [each for each in packed if each.trace_id in sampled]
    until = connection.ops.adapt_datetimefield_value(now + HOLD)
    with connection.cursor() as cursor:
        cursor.executemany(
            _INSERT, [(app.pk, until, it.trace_id, it.client, len(it.spans), it.cut, it.spans) for it in packed]
        )


def settle() -> None:
    """Keeps or removes each fragment whose time is up."""
    due = Fragment.objects.filter(held_until__lt=timezone.now())
    while keys := list(due.values_list("pk", flat=True)[:2000]):
        these = Fragment.objects.filter(pk__in=keys)
        these.filter(_SAMPLED).update(held_until=None)
        these.exclude(held_until=None).delete()
        _cut_large_traces(set(these.values_list("trace_id", flat=True)))


def forget_unsampled() -> None:
    delete_in_batches(Fragment.objects.filter(~_SAMPLED, held_until=None))


def _cut_large_traces(trace_ids: set[str]) -> None:
    """The earliest pieces go first, since the root comes last."""
    kept = Fragment.objects.filter(trace_id__in=trace_ids, held_until=None)
    large = kept.values("app", "trace_id").annotate(bytes=Sum("size")).filter(bytes__gt=MAX_TRACE_BYTES)
    for trace in large:
        pieces, room = kept.filter(app=trace["app"], trace_id=trace["trace_id"]), MAX_TRACE_BYTES
        for place, (pk, size) in enumerate(pieces.order_by("-pk").values_list("pk", "size")):
            room -= size
            if room < 0 and place:
                pieces.filter(pk__lte=pk).delete()
                pieces.update(cut=True)
                break


def _worst_that_fit(timings: list[Timing]) -> list[Span]:
    chosen, room = [], MAX_TRACE_BYTES
    for timing in sorted(timings, key=lambda it: (it.is_call, it.error, it.cost), reverse=True):
        span = timing.span if timing.span.ByteSize() < MAX_TRACE_BYTES // 8 else _without_details(timing)
        room -= span.ByteSize() + 4  # and its frame
        if room < 0:
            break
        chosen.append(span)
    return chosen


def _without_details(timing: Timing) -> Span:
    span = timing.span
    return Span(
        span_id=span.span_id,
        parent_span_id=span.parent_span_id[:8],
        name=timing.name,
        kind=span.kind,
        start_time_unix_nano=span.start_time_unix_nano,
        end_time_unix_nano=span.end_time_unix_nano,
        status=Status(code=span.status.code),
    )


def _encrypt(cipher: AESGCM, plain: bytes) -> bytes:
    nonce = os.urandom(_NONCE)
    return nonce + cipher.encrypt(nonce, plain, None)


def _open(stored: bytes) -> tuple[bytes, bytes]:
    """The key that fits, and the plain bytes."""
    for key in (each.derive("spans") for each in reading_keys()):
        with suppress(InvalidTag, ValueError):  # the latter if it is shorter than a nonce
            return key, AESGCM(key).decrypt(stored[:_NONCE], stored[_NONCE:], None)
    raise Failed("This trace was encrypted with another secret key than this server's.")


def _cipher() -> AESGCM:
    return AESGCM(derived_key("spans"))
