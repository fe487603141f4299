"""Alerts from Alertmanager's webhook. They belong to the app whose secret sent them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from django.db import transaction
from django.utils import timezone

from stardust_mcp.catalog.models import App
from stardust_mcp.core.crypto import digest
from stardust_mcp.monitor.alarms import lifecycle
from stardust_mcp.monitor.models import Alarm, Thresholds

MAX_OPEN = 1000  # for each app

_CATEGORY = Alarm.Category.ALERTMANAGER
_EPOCH = datetime(1970, 1, 2, tzinfo=UTC)  # an unset time arrives as the year 1


@dataclass(frozen=True)
class Alert:
    firing: bool
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    since: datetime | None


@dataclass(frozen=True)
class Receipt:
    firing: int
    resolved: int
    ignored: int  # past MAX_OPEN


@transaction.atomic
def receive(app: App, alerts: Sequence[Alert]) -> Receipt:
    # Alertmanager's peers may send the same alert at the same moment.
    App.objects.select_for_update(no_key=True).filter(pk=app.pk).values_list("pk").first()
    # Its labels are what identifies an alert to Alertmanager too.
    latest = {f"{app.pk}:{digest(json.dumps(alert.labels, sort_keys=True))}": alert for alert in alerts}
    alarms = Alarm.open().filter(category=_CATEGORY, app=app)
    over = alarms.filter(key__in=[key for key, alert in latest.items() if not alert.firing])
    resolved = lifecycle.end(over, Alarm.EndReason.RECOVERED, "Alertmanager reported it resolved.")
    known = set(alarms.values_list("key", flat=True))
    firing = sorted((key for key, alert in latest.items() if alert.firing), key=lambda key: key not in known)
    taken = firing[: len(known.intersection(firing)) + max(MAX_OPEN - len(known), 0)]
    lifecycle.report(_CATEGORY, [_finding(app, key, latest[key]) for key in taken])
    return Receipt(firing=len(taken), resolved=len(resolved), ignored=len(firing) - len(taken))


def end_silent() -> None:
    """Without this, a lost `resolved`, or `send_resolved: false`, would leave an alarm open for good."""
    hours = Thresholds.load().alert_hours
    silent = Alarm.open().filter(category=_CATEGORY, update_time__lt=timezone.now() - timedelta(hours=hours))
    if silent.exists():
        lifecycle.end(silent, Alarm.EndReason.NO_DATA, f"Alertmanager neither repeated nor resolved it for {hours} h.")


def _finding(app: App, key: str, alert: Alert) -> lifecycle.Finding:
    now, labels = timezone.now(), alert.labels
    name = labels.get("alertname") or "Unnamed alert"
    notes = sorted(alert.annotations.items(), key=lambda note: (note[0] != "summary", note[0]))
    lines = [f"{title}: {text}" for title, text in notes if text]
    lines.append("labels: " + ", ".join(f"{label}={value}" for label, value in sorted(labels.items())))
    return lifecycle.Finding(
        key=key,
        name=f"{name} on {labels['instance']}" if labels.get("instance") else name,
        content="\n".join(lines),
        seen_at=now,
        app_id=app.pk,
        since=alert.since if alert.since and _EPOCH < alert.since < now else now,
    )
