from typing import Any

from django.apps import AppConfig
from django.contrib.auth.signals import user_login_failed
from django.http import HttpRequest


class AuditConfig(AppConfig):
    name = "stardust_mcp.audit"

    def ready(self) -> None:
        user_login_failed.connect(_count_failed_login)


def _count_failed_login(request: HttpRequest | None = None, **_: Any) -> None:
    from stardust_mcp.audit.attempts import count_failure
    from stardust_mcp.core.addresses import caller_address

    count_failure(caller_address(request) if request else "", "A login to the admin failed.")
