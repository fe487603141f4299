from typing import Literal

from django.conf import settings

from stardust_mcp.core import counters

_SHORTEST_TOKEN = 16


def metrics() -> tuple[Literal["ok", "warning", "failure"], str]:
    token = settings.STARDUST_METRICS_TOKEN
    if not token:
        return "ok", "STARDUST_METRICS_TOKEN is not set, so /metrics answers 404."
    if unwritable := counters.unwritable_paths():
        return "failure", f"Calls may go uncounted, since this user cannot write {unwritable[0]}."
    if len(token) < _SHORTEST_TOKEN:
        return "warning", "STARDUST_METRICS_TOKEN is short enough to guess. Take one from `openssl rand -hex 24`."
    return "ok", "/metrics takes STARDUST_METRICS_TOKEN as a bearer token."
