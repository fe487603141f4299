from datetime import datetime, timedelta

from django.db import models
from django.db.models.signals import pre_delete
from django.dispatch import receiver

from stardust_mcp.access.resource import Resource
from stardust_mcp.access.scope import GrantType
from stardust_mcp.catalog.models import App

MAX_NAME = 200
MAX_CLIENT = 100
_BY_APP = {GrantType.APP: "app_id", GrantType.PROJECT: "app__project_id"}


class Label(models.Model):
    """An operation name or a client that has figures of its own. An app gets only so many."""

    class Kind(models.TextChoices):
        OPERATION = "operation"
        CLIENT = "client"

    app = models.ForeignKey(App, models.DO_NOTHING, related_name="+", db_index=False)
    kind = models.CharField(max_length=9, choices=Kind)
    text = models.CharField(max_length=MAX_NAME)
    seen_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["app", "kind", "text"], name="monitor_label_once")]

    def __str__(self) -> str:
        return self.text


class Figure(Resource):
    """What the spans of one operation, from one client, add up to in one minute, hour or UTC day. Costs are in ms."""

    class Kind(models.TextChoices):
        DAY = "day"
        HOUR = "hour"
        MINUTE = "minute"

    SECONDS = {"day": 86400, "hour": 3600, "minute": 60}
    CALLS = ""  # the name under which an app's calls, the spans by which work enters it, are added up once more
    SLOWEST_FIRST = (models.F("total_cost") / models.F("total")).desc()

    resource_type = "figure"
    grant_paths = _BY_APP

    app = models.ForeignKey(App, models.DO_NOTHING, related_name="+", db_index=False)
    kind = models.CharField("period", max_length=6, choices=Kind)
    start_time = models.DateTimeField("from")
    name = models.CharField("operation", max_length=MAX_NAME)
    client = models.CharField(max_length=MAX_CLIENT)
    total = models.BigIntegerField("spans")
    errors = models.BigIntegerField()
    total_cost = models.FloatField()
    min_cost = models.FloatField()
    max_cost = models.FloatField()

    class Meta:
        verbose_name = "operation"
        constraints = [
            models.UniqueConstraint(fields=["app", "kind", "start_time", "name", "client"], name="monitor_figure_once")
        ]
        indexes = [
            models.Index(fields=["kind", "start_time"], name="monitor_figure_by_time"),
            models.Index(fields=["name", "kind", "start_time"], name="monitor_figure_by_name"),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def end_time(self) -> datetime:
        return self.start_time + timedelta(seconds=self.SECONDS[self.kind])

    @property
    def avg_cost(self) -> float:
        return self.total_cost / self.total

    @property
    def error_rate(self) -> float:
        return 100 * self.errors / self.total


class ReleaseTally(models.Model):
    """The calls of one operation that one release served, for verification. The sums are those of its `Calls`."""

    app = models.ForeignKey(App, models.DO_NOTHING, related_name="+", db_index=False)
    label = models.CharField(max_length=64)
    period = models.DateTimeField(db_index=True, help_text="The ten minutes in which they arrived, by our own clock.")
    name = models.CharField("operation", max_length=MAX_NAME)
    total = models.BigIntegerField()
    errors = models.BigIntegerField()
    log_sum = models.FloatField()
    log_square_sum = models.FloatField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["app", "label", "period", "name"], name="monitor_tally_once")]

    def __str__(self) -> str:
        return self.name


class Sample(Resource):
    """The slowest span that failed, or the slowest that did not, of one operation and client in one minute."""

    resource_type = "sample"
    grant_paths = {GrantType.PROJECT: "app__project_id"}

    app = models.ForeignKey(App, models.DO_NOTHING, related_name="+", db_index=False)
    minute = models.DateTimeField()
    name = models.CharField("operation", max_length=MAX_NAME)
    client = models.CharField(max_length=MAX_CLIENT)
    error = models.BooleanField()
    cost = models.FloatField()
    trace_id = models.CharField(max_length=32, db_index=True)

    class Meta:
        verbose_name = "trace"
        constraints = [
            models.UniqueConstraint(fields=["app", "minute", "name", "client", "error"], name="monitor_sample_once")
        ]

    def __str__(self) -> str:
        return self.trace_id


class Fragment(Resource):
    """The spans of one trace that came from one client in one request."""

    resource_type = "trace"
    grant_paths = _BY_APP

    app = models.ForeignKey(App, models.DO_NOTHING, related_name="+")
    trace_id = models.CharField(max_length=32, db_index=True)
    client = models.CharField(max_length=MAX_CLIENT)
    held_until = models.DateTimeField(null=True, db_index=True, help_text="Empty once it is kept for a sample.")
    size = models.PositiveIntegerField()
    cut = models.BooleanField(default=False, help_text="The trace was too large, and lost spans.")
    spans = models.BinaryField()

    def __str__(self) -> str:
        return self.trace_id


@receiver(pre_delete, sender=App)
def _forget_traces(instance: App, **_: object) -> None:
    """Not a cascade, for which the admin would load and list every one of these rows."""
    for model in (Label, Figure, ReleaseTally, Sample, Fragment):
        model._base_manager.filter(app=instance).delete()
