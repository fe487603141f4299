"""The gateway, as a release job needs it. It is a layer above this one, and declares itself in `GATEWAYS`."""

import threading
from typing import Protocol

from stardust_mcp.core.discovery import declared_in_apps


class Gateway(Protocol):
    def carries(self, service: str) -> bool:
        """Whether a live proxy sends requests to the providers of this service."""

    def await_applied(self, cancelled: threading.Event) -> list[str]:
        """Waits until each live proxy goes by the providers as they are now. Returns those that did not confirm it."""


def carrying(service: str) -> list[Gateway]:
    return [each for each in declared_in_apps("gateways", "GATEWAYS") if service and each.carries(service)]
