"""Probing a node and keeping what was found."""

import threading
from datetime import timedelta
from functools import partial
from typing import Any

from django.conf import settings
from django.utils import timezone

from stardust_mcp.core.waiting import release_connection
from stardust_mcp.fleet.models import Health, Node
from stardust_mcp.fleet.parallel import in_parallel
from stardust_mcp.fleet.targets import new_connector, target_of, targets_of
from stardust_mcp.protocol.failures import Failure
from stardust_mcp.remote import probe
from stardust_mcp.remote.connector import Connector
from stardust_mcp.remote.target import Target

HISTORY_LENGTH = 60
NEARLY_FULL = 90  # percent

_PROBE_SECONDS = 15  # beyond the time to connect


def time_limit() -> float:
    return float(settings.STARDUST_CONNECT_TIMEOUT + _PROBE_SECONDS)


def probe_node(node: Node, cancelled: threading.Event | None = None) -> None:
    connector = new_connector(cancelled)
    try:
        target = target_of(node)
    except Failure as failure:
        _keep(node.pk, failure, connector)
    else:
        release_connection()
        _keep(node.pk, _read(connector, target), connector)


def probe_nodes(nodes: list[Node], cancelled: threading.Event | None = None) -> None:
    connector = new_connector(cancelled)
    for target, found in in_parallel(partial(_read, connector), targets_of(nodes)):
        _keep(int(target.id), found, connector)


def probe_when_due(health: Health, cancelled: threading.Event) -> None:
    if health.node.enable:
        probe_node(health.node, cancelled)
    else:  # saving the node makes it due again
        health.while_held().update(status=Health.Status.UNKNOWN, next_probe_at=timezone.now() + timedelta(hours=1))


def _read(connector: Connector, target: Target) -> probe.Reading | Failure:
    try:
        return probe.probe(connector, target, timeout=time_limit())
    except Failure as failure:
        return failure


def _keep(node_id: int, found: probe.Reading | Failure, connector: Connector) -> None:
    health, now = Health.objects.filter(pk=node_id), timezone.now()
    failures, history = health.values_list("failures", "history").first() or (0, [])
    if isinstance(found, probe.Reading):
        failures, values = 0, _values_of(found) | {"status": Health.Status.ONLINE, "error": "", "last_active": now}
        sample = [found.metrics[part]["usagePercent"] for part in ("cpu", "memory")]
    elif connector.cancel and connector.cancel.is_set():
        return  # we stopped, which says nothing about the node
    else:
        values = {"status": Health.Status.OFFLINE, "error": connector.redact(found.message), "latency_ms": None}
        failures, sample = failures + 1, [None, None]
    health.update(
        **values,
        failures=failures,
        history=[*history, [int(now.timestamp()), *sample]][-HISTORY_LENGTH:],
        probed_at=now,
        next_probe_at=now + timedelta(seconds=probe.next_delay(settings.STARDUST_PROBE_INTERVAL, failures)),
    )


def _values_of(reading: probe.Reading) -> dict[str, Any]:
    facts, metrics = reading.facts, reading.metrics
    memory = metrics["memory"]["totalBytes"]
    return {
        "latency_ms": reading.latency_ms,
        "machine_name": facts["hostname"][:255],
        "ip": facts.get("ip", "")[:64],
        "memory_mb": memory and min(memory // 2**20, 2**62),
        "containers_running": metrics["docker"]["running"] or 0,
        "trouble": ", ".join(_troubles(metrics))[:200],
        "facts": facts,
        "metrics": metrics,
    }


def _troubles(metrics: dict[str, Any]) -> list[str]:
    stores = {"memory": metrics["memory"]} | {disk["mount"]: disk for disk in metrics["disks"]}
    used = {name: store["usagePercent"] or 0 for name, store in stores.items()}
    return [
        *(f"{each['name']} is {each['active']}" for each in metrics["services"] if each["active"] != "active"),
        *(f"{name} is {percent:.0f}% full" for name, percent in used.items() if percent >= NEARLY_FULL),
    ]
