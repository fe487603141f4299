"""Traefik, as the gateway that a release job waits for."""

import threading

from django.conf import settings

from stardust_mcp.catalog.models import Service
from stardust_mcp.core.outages import retrying
from stardust_mcp.core.waiting import wait_until
from stardust_mcp.gateway import proxies
from stardust_mcp.gateway.models import Proxy, Route


class Traefik:
    def carries(self, service: str) -> bool:
        return _is_routed(service) and proxies.live().exists()

    def out_of_touch(self, service: str) -> list[str]:
        if proxies.live().exists() or not _is_routed(service):
            return []
        return [str(proxy) for proxy in Proxy.objects.order_by("pk")]

    def await_applied(self, cancelled: threading.Event) -> list[str]:
        wanted = retrying(proxies.next_revision)
        waiting = {proxy.pk: proxy for proxy in proxies.live()}

        def all_confirmed() -> bool:
            for proxy in Proxy.objects.filter(pk__in=list(waiting)):
                waiting[proxy.pk] = proxy
                if proxies.has_applied(proxy, wanted):
                    del waiting[proxy.pk]
            return not waiting

        wait_until(all_confirmed, settings.STARDUST_PROXY_TIMEOUT, cancelled)
        return [
            f"{proxy} ({'it stopped polling' if proxy.revision < wanted else 'it fetched the change'})"
            for proxy in waiting.values()
        ]


def _is_routed(service: str) -> bool:
    followed = Service.objects.filter(Service.called(service))
    return Route.objects.filter(enable=True, cluster__enable=True, cluster__service__in=followed).exists()


GATEWAYS = [Traefik()]
