"""The admin's login page. allauth finishes the login, so that it asks for the second factor first."""

from typing import Any

from allauth.account.internal.flows.login import record_authentication
from allauth.account.utils import perform_login
from django.conf import settings
from django.contrib import admin, auth
from django.contrib.auth import views
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from stardust_mcp.admin_ui.site import LoginForm


class LoginView(views.LoginView):
    authentication_form = LoginForm
    template_name = "signin/login.html"

    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if admin.site.has_permission(request):
            return redirect("admin:index")
        return super().get(request, *args, **kwargs)

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(**kwargs) | {
            "title": "Log in",
            "has_sso": bool(settings.STARDUST_OIDC_ISSUER),
            "app_path": self.request.get_full_path(),
            "username": self.request.user.get_username(),
        }

    def form_valid(self, form: Any) -> HttpResponse:
        if self.request.user.is_authenticated:  # allauth asks only an anonymous session for a second factor
            auth.logout(self.request)
        record_authentication(self.request, form.get_user(), "password")
        response: HttpResponse = perform_login(self.request, form.get_user(), redirect_url=self.get_success_url())
        return response
