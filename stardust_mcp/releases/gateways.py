"""The gateway, as a release job needs it. It is a layer above this one, and declares itself in `GATEWAYS`."""

import threading
from typing import Protocol

from stardust_mcp.core.discovery import declared_in_apps


class Gateway(Protocol):
    def carries(self, service: str) -> bool:
        """Whether a live proxy sends requests to the providers of this service."""

    def out_of_touch(self, service: str) -> list[str]:
        """If none is live, the proxies that last polled. One that still runs goes by the providers of that time."""

    def await_applied(self, cancelled: threading.Event) -> list[str]:
        """Waits until each live proxy goes by the providers as they are now. Returns those that did not confirm it."""


def carrying(service: str) -> list[Gateway]:
    return [each for each in declared_in_apps("gateways", "GATEWAYS") if service and each.carries(service)]


def out_of_touch(service: str) -> list[str]:
    return [proxy for each in declared_in_apps("gateways", "GATEWAYS") for proxy in each.out_of_touch(service)]
