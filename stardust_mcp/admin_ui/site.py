"""Who gets into the admin: the staff, and anyone with a role."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest
from unfold.forms import AuthenticationForm
from unfold.sites import UnfoldAdminSite

from stardust_mcp.access import principal
from stardust_mcp.admin_ui.ended_sessions import back_through_login
from stardust_mcp.admin_ui.rights import principal_of
from stardust_mcp.audit.attempts import count_failure
from stardust_mcp.audit.people import record_refused_page
from stardust_mcp.core.addresses import caller_address


class LoginForm(AuthenticationForm):
    error_messages = {
        **AuthenticationForm.error_messages,
        "invalid_login": "Please enter the correct username and password. Both may be case-sensitive.",
    }

    def confirm_login_allowed(self, user: Any) -> None:
        if not (user.is_staff or principal.for_user(user).scope.grants):
            count_failure(
                caller_address(self.request) if self.request else "",
                "A user without a role tried to log in to the admin.",
            )
            self.add_error(None, "You have no role in any project. Ask a project's admin to add you.")


class AdminSite(UnfoldAdminSite):
    login_form = LoginForm

    def has_permission(self, request: HttpRequest) -> bool:
        user: Any = request.user
        return bool(user.is_active and (user.is_staff or principal_of(request).scope.grants))

    def admin_view(self, view: Callable[..., Any], cacheable: bool = False) -> Any:
        guarded = super().admin_view(view, cacheable)

        @wraps(guarded)
        def recording_refusals(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
            if request.user.is_authenticated and not self.has_permission(request):
                record_refused_page(request)
            try:
                return back_through_login(request) or guarded(request, *args, **kwargs)
            except PermissionDenied:
                record_refused_page(request)
                raise

        return recording_refusals

    def get_urls(self) -> list[Any]:
        # That one redirects to any row's page by its id, which would tell which ids exist.
        return [url for url in super().get_urls() if getattr(url, "name", "") != "view_on_site"]
