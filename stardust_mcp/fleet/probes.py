"""Probing a node and keeping what was found."""

import threading
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from stardust_mcp.core.waiting import release_connection
from stardust_mcp.fleet.models import Health, Node
from stardust_mcp.fleet.targets import new_connector, target_of
from stardust_mcp.protocol.failures import Failure
from stardust_mcp.remote import probe

PROBE_SECONDS = 15  # beyond the time to connect


def probe_node(node: Node, cancelled: threading.Event | None = None) -> None:
    connector, health = new_connector(cancelled), Health.objects.filter(node=node)
    interval = settings.STARDUST_PROBE_INTERVAL
    try:
        target = target_of(node)
        release_connection()
        reading = probe.probe(connector, target, timeout=settings.STARDUST_CONNECT_TIMEOUT + PROBE_SECONDS)
    except Failure as failure:
        if cancelled and cancelled.is_set():
            return
        failures, now = node.health.failures + 1, timezone.now()
        health.update(
            status=Health.Status.OFFLINE,
            error=connector.redact(failure.message),
            failures=failures,
            latency_ms=None,
            probed_at=now,
            next_probe_at=now + timedelta(seconds=probe.next_delay(interval, failures)),
        )
        return
    now, memory = timezone.now(), (reading.metrics.get("memory") or {}).get("totalBytes")
    health.update(
        status=Health.Status.ONLINE,
        error="",
        failures=0,
        latency_ms=reading.latency_ms,
        probed_at=now,
        last_active=now,
        next_probe_at=now + timedelta(seconds=interval),
        machine_name=(reading.facts.get("hostname") or "")[:255],
        ip=(reading.facts.get("ip") or "")[:64],
        memory_mb=memory and min(memory // 2**20, 2**62),
        facts=reading.facts,
        metrics=reading.metrics,
    )


def probe_when_due(health: Health, cancelled: threading.Event) -> None:
    if health.node.enable:
        probe_node(health.node, cancelled)
    else:  # saving the node makes it due again
        health.while_held().update(status=Health.Status.UNKNOWN, next_probe_at=timezone.now() + timedelta(hours=1))
