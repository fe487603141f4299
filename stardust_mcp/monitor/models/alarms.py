from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Self

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.urls import reverse
from django.utils import timezone

from stardust_mcp.access.resource import Resource
from stardust_mcp.access.scope import GrantType, Scope
from stardust_mcp.catalog.models import App
from stardust_mcp.core.waiting import Condition
from stardust_mcp.core.wakeups.triggers import Watch
from stardust_mcp.fleet.models import Node

_BY_NODE = {GrantType.NODE: "node_id", GrantType.PROJECT: "node__project_id"}


class Alarm(Resource):
    """One condition, from when it was first seen until it ended. If it comes back, that is a new alarm."""

    class Category(models.TextChoices):
        NODE_OFFLINE = "node_offline", "node offline"
        DISK_FULL = "disk_full", "disk full"
        INSTALL_DOWN = "install_down", "install down"
        ERROR_RATE = "error_rate", "error rate"
        ALERTMANAGER = "alertmanager", "Alertmanager"

    class Status(models.TextChoices):
        ALARMING = "Alarming", "alarming"
        RECOVERED = "Recovered", "ended"  # in whichever way

    class EndReason(models.TextChoices):
        RECOVERED = "recovered", "recovered"
        CLOSED = "closed", "closed by hand"
        STOPPED = "stopped", "stopped on purpose"
        UNWATCHED = "unwatched", "no longer watched"
        NO_DATA = "no_data", "no data"

    resource_type = "alarm"
    grant_paths = {GrantType.APP: "app_id", GrantType.PROJECT: "app__project_id"}

    category = models.CharField(max_length=16, choices=Category)
    key = models.CharField(max_length=100, editable=False, help_text="Tells one condition from others of its category.")
    app = models.ForeignKey(App, models.CASCADE, null=True, related_name="alarms")
    node = models.ForeignKey(Node, models.CASCADE, null=True, related_name="alarms")
    name = models.CharField(max_length=200)
    content = models.TextField()
    status = models.CharField(max_length=9, choices=Status, default=Status.ALARMING, db_index=True)
    times = models.PositiveIntegerField("times seen", default=1)
    start_time = models.DateTimeField("started", default=timezone.now, db_index=True)
    update_time = models.DateTimeField("last seen", default=timezone.now)
    end_time = models.DateTimeField("ended", null=True, db_index=True)
    end_reason = models.CharField(max_length=16, choices=EndReason, blank=True, default="", db_default="")
    end_detail = models.TextField("how it ended", blank=True, default="", db_default="")
    threshold = models.PositiveSmallIntegerField(null=True, help_text="The one in force when it was last seen.")

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["category", "key"], condition=models.Q(status="Alarming"), name="monitor_alarm_one_open"
            )
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("admin:monitor_alarm_change", args=[self.pk])

    @classmethod
    def covered_by(cls, scope: Scope, level: int) -> models.Q:
        """An app's alarm follows the app, also when it names a node."""
        return super().covered_by(scope, level) | (models.Q(app=None) & scope.covering(_BY_NODE, level))

    @property
    def project_ids(self) -> set[int]:
        subject = self.app or self.node
        return subject.project_ids if subject else super().project_ids

    @classmethod
    def open(cls) -> models.QuerySet[Self]:
        return cls.objects.filter(status=cls.Status.ALARMING)

    @staticmethod
    def open_between(start: datetime, end: datetime) -> models.Q:
        return (models.Q(end_time=None) | models.Q(end_time__gte=start)) & models.Q(start_time__lte=end)

    @property
    def state(self) -> str:
        """Release 0.1 did not record how an alarm ended."""
        return self.get_end_reason_display() or self.get_status_display()

    @property
    def duration(self) -> timedelta:
        return max((self.end_time or timezone.now()) - self.start_time, timedelta())


def _between(low: int, high: int) -> list[MinValueValidator | MaxValueValidator]:
    return [MinValueValidator(low), MaxValueValidator(high)]


class Thresholds(models.Model):
    """One row. Without it, the defaults hold."""

    node_failures = models.PositiveSmallIntegerField(
        "node offline",
        default=2,
        null=True,
        blank=True,
        validators=_between(1, 1000),
        help_text="Failed probes in a row. Empty: no such alarm.",
    )
    disk_percent = models.PositiveSmallIntegerField(
        "disk full",
        default=90,
        null=True,
        blank=True,
        validators=_between(1, 100),
        help_text="Percent in use, as df counts it. Empty: no such alarm.",
    )
    install_down = models.BooleanField(
        default=True, help_text="An install that is meant to run has ended, or fails its health check."
    )
    error_percent = models.PositiveSmallIntegerField(
        "error rate",
        default=10,
        null=True,
        blank=True,
        validators=_between(1, 100),
        help_text="Percent of an app's calls that fail. Empty: no such alarm.",
    )
    error_minutes = models.PositiveSmallIntegerField(
        "error rate: minutes", default=5, validators=_between(1, 1440), help_text="How far back calls are counted."
    )
    error_min_calls = models.PositiveIntegerField(
        "error rate: least calls", default=20, validators=_between(1, 10**9), help_text="Fewer raise no alarm."
    )
    alert_hours = models.PositiveSmallIntegerField(
        "Alertmanager: hours of silence",
        default=24,
        validators=_between(1, 8760),
        help_text="An alert that is neither repeated nor resolved ends after this. Keep it above repeat_interval.",
    )

    class Meta:
        verbose_name = verbose_name_plural = "alarm thresholds"

    def __str__(self) -> str:
        return "Alarm thresholds"

    @classmethod
    def load(cls) -> Self:
        return cls.objects.filter(pk=1).first() or cls(pk=1)


ANY_ALARM = Watch("alarm", Alarm, on_insert=True, on_change_of=["status", "content"])


def alarm_exists(matching: Callable[[], models.QuerySet[Alarm]]) -> Condition:
    return Condition(lambda: matching().exists(), [ANY_ALARM.topic()])
