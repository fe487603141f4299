"""What is known about a target from its probes."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from stardust_mcp.remote.target import Kind, Target


class Status(StrEnum):
    UNKNOWN = "unknown"
    PROBING = "probing"
    ONLINE = "online"
    OFFLINE = "offline"


@dataclass(frozen=True, kw_only=True)
class TargetState:
    target: Target
    status: Status = Status.UNKNOWN
    error: str | None = None
    latency_ms: int | None = None
    last_probe_at: int | None = None  # epoch ms
    consecutive_failures: int = 0
    facts: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, Any] = field(default_factory=dict)

    def data(self, now_ms: int) -> dict[str, Any]:
        target = self.target
        return {
            "id": target.id,
            "name": target.name,
            "kind": target.kind.value,
            "host": target.host or target.ssh_config_host or target.distro,
            "user": target.user,
            "port": target.port or (22 if target.kind == Kind.SSH and not target.ssh_config_host else None),
            "tags": list(target.tags),
            "status": self.status.value,
            "error": self.error or None,
            "latencyMs": self.latency_ms,
            "lastProbeAt": self.last_probe_at,
            "staleMs": None if self.last_probe_at is None else max(now_ms - self.last_probe_at, 0),
            "consecutiveFailures": self.consecutive_failures,
            "facts": self.facts,
            "metrics": self.metrics,
        }
