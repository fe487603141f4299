"""Many nodes that nothing probes, with figures as a probe would have stored them."""

from datetime import timedelta

from django.utils import timezone

from stardust_mcp.fleet.models import Health, Node
from tests.support import rows

METRICS = {
    "cpu": {"usagePercent": 12.0},
    "memory": {"usagePercent": 40.0, "totalBytes": 8 << 30},
    "disks": [{"mount": "/", "usagePercent": 55.0, "totalBytes": 80 << 30}],
    "docker": {"available": True, "containers": 3, "running": 2},
}


def crowd(count, prefix="node"):
    project, now = rows.project(), timezone.now()
    nodes = Node.objects.bulk_create(
        Node(name=f"{prefix}-{number:04}", kind="local", project=project) for number in range(count)
    )
    probed = {"probed_at": now, "last_active": now, "next_probe_at": now + timedelta(days=1), "latency_ms": 9}
    Health.objects.bulk_create(
        Health(node=node, status="online", metrics=METRICS, containers_running=2, **probed) for node in nodes
    )
    return nodes


def set_health(node, **values):
    Health.objects.filter(node=node).update(**values)
