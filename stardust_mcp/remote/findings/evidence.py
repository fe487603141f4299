"""What a check is given, and what it gives back."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from stardust_mcp.remote.processes import Process

FULL_PERCENT = 90
_UNITS = ("B", "KiB", "MiB", "GiB", "TiB")


class Severity(StrEnum):
    """The worst first."""

    CRITICAL = "critical"
    WARNING = "warning"
    INFO = "info"


@dataclass(frozen=True)
class Finding:
    severity: Severity
    summary: str


@dataclass(frozen=True)
class NotChecked:
    what: str
    why: str


Results = Iterator[Finding | NotChecked]


@dataclass(frozen=True)
class Evidence:
    report: dict[str, Any]  # the readings of the diagnosis
    file_systems: list[dict[str, Any]]  # its disks, and those in memory
    processes: list[Process]
    sections: dict[str, list[str]]  # the checks' own readings: only those that came to their end
    began: float  # by our clock, when those readings started and ended
    ended: float

    def age(self, seconds_since_boot: float) -> float:
        return float(max((self.report["uptime_sec"] or 0) - seconds_since_boot, 0))


def graded(value: float | None, warning: float, critical: float) -> Severity | None:
    if value is None or value < warning:
        return None
    return Severity.WARNING if value < critical else Severity.CRITICAL


def worst_first(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: list(Severity).index(finding.severity))


def size(count: int) -> str:
    power = min(max(count.bit_length() - 1, 0) // 10, len(_UNITS) - 1)
    return f"{count / 1024**power:.{min(power, 1)}f} {_UNITS[power]}"


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"


def brief(text: str, limit: int = 160) -> str:
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[-limit // 2 :]}"
