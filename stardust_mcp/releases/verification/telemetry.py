"""What a verification asks of monitoring. That is a layer above, and registers itself here."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from datetime import datetime

from stardust_mcp.releases.verification.statistics import ByOperation


class Telemetry(ABC):
    @abstractmethod
    def calls(self, app_id: int, labels: Collection[str], since: datetime) -> ByOperation:
        """The traced calls under these labels that arrived since about then. For one `since`, they only grow."""

    @abstractmethod
    def has_source(self, project_id: int, name: str) -> bool: ...

    @abstractmethod
    def highest_value(self, project_id: int, source: str, query: str) -> float:
        """Raises a Failure if the source does not answer, or has no number."""


_registered: list[Telemetry] = []


def register(telemetry: Telemetry) -> None:
    """Call it from an AppConfig's `ready`."""
    _registered[:] = [telemetry]


def current() -> Telemetry:
    return _registered[0]
