from axes.models import AccessAttempt
from axes.utils import reset
from django.contrib import admin
from django.db import transaction
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect

from stardust_mcp.admin_ui import ui
from stardust_mcp.audit.recorder import record_change
from stardust_mcp.core.actor import Actor


@admin.register(AccessAttempt)
class FailedLoginAdmin(ui.ReadOnlyAdmin):
    icon, position, sidebar_title = "lock_clock", 40, "Failed logins"
    list_display = ("ip_address", "username", "failures_since_start", "attempt_time")
    fields = (*list_display, "user_agent")
    search_fields = ("ip_address", "username")
    ordering = ("-attempt_time",)

    @ui.button("Unlock this address", permission="delete")
    @transaction.atomic
    def unlock(self, request: HttpRequest, attempt: AccessAttempt) -> HttpResponseBase:
        reset(ip=attempt.ip_address)
        record_change(Actor.of_request(request), "login_unlock", {"address": attempt.ip_address})
        self.message_user(request, f"{attempt.ip_address} may log in again.")
        return redirect(self.url("changelist"))
