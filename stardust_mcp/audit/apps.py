from typing import Any

from django.apps import AppConfig
from django.contrib.auth.signals import user_login_failed
from django.http import HttpRequest


class AuditConfig(AppConfig):
    name = "stardust_mcp.audit"

    def ready(self) -> None:
        from stardust_mcp.core.ui.recording import changed_by_person

        user_login_failed.connect(_count_failed_login)
        changed_by_person.connect(_record_change)


def _record_change(actor: Any, action: str, details: object, resources: list[str], **_: Any) -> None:
    from stardust_mcp.audit.changes import record_change

    record_change(actor, action, details, resources)


def _count_failed_login(request: HttpRequest | None = None, **_: Any) -> None:
    from stardust_mcp.audit.attempts import count_failure
    from stardust_mcp.core.addresses import caller_address

    count_failure(caller_address(request) if request else "", "A login to the admin failed.")
