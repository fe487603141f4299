"""How long figures and samples are kept."""

from datetime import timedelta

from django.utils import timezone

from stardust_mcp.core.queries import delete_in_batches
from stardust_mcp.monitor.models import Figure, ReleaseTally, Sample
from stardust_mcp.monitor.traces import fragments

FIGURES = {"minute": timedelta(days=2), "hour": timedelta(days=31), "day": timedelta(days=400)}
SAMPLES = timedelta(days=7)
RELEASE_TALLIES = timedelta(hours=3)  # the longest verification, and the hour before it


def forget_old() -> None:
    now = timezone.now()
    for kind, age in FIGURES.items():
        delete_in_batches(Figure.objects.filter(kind=kind, start_time__lt=now - age))
    delete_in_batches(Sample.objects.filter(minute__lt=now - SAMPLES))
    delete_in_batches(ReleaseTally.objects.filter(period__lt=now - RELEASE_TALLIES))
    fragments.forget_unsampled()
