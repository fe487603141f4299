"""Caps the distinct operation names and clients of an app, so that an id in a span's name cannot fill the disk."""

from collections import Counter
from collections.abc import Iterable
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from stardust_mcp.catalog.models import App
from stardust_mcp.monitor.models import Label
from stardust_mcp.monitor.traces.batch import Timing

OTHER = "(other)"
MAX_CLIENTS = 100
# How long a label keeps its place unused. Clients come and go with every restart.
IDLE = {Label.Kind.OPERATION: timedelta(days=1), Label.Kind.CLIENT: timedelta(hours=1)}
_REFRESH_AFTER = timedelta(minutes=10)


def fold_excess(app: App, timings: list[Timing]) -> int:
    """Renames what finds no place to OTHER. Returns the number of spans that lost their operation's name."""
    names = _admit(app, Label.Kind.OPERATION, (each.name for each in timings), settings.STARDUST_MAX_OPERATIONS)
    clients = _admit(app, Label.Kind.CLIENT, (each.client for each in timings), MAX_CLIENTS)
    folded = 0
    for timing in timings:
        if timing.name not in names:
            timing.name = OTHER
            folded += 1
        if timing.client not in clients:
            timing.client = OTHER
    return folded


def _admit(app: App, kind: Label.Kind, texts: Iterable[str], limit: int) -> set[str]:
    now, wanted = timezone.now(), Counter(texts)
    labels = Label.objects.filter(app=app, kind=kind)
    seen = dict(labels.filter(text__in=wanted).values_list("text", "seen_at"))
    if stale := [text for text, seen_at in seen.items() if seen_at < now - _REFRESH_AFTER]:
        labels.filter(text__in=stale).update(seen_at=now)
    new = [text for text, _ in wanted.most_common() if text not in seen]
    if new:
        labels.filter(seen_at__lt=now - IDLE[kind]).delete()
        new = new[: max(limit - labels.count(), 0)]
        Label.objects.bulk_create(Label(app=app, kind=kind, text=text, seen_at=now) for text in new)
    return {*seen, *new}
