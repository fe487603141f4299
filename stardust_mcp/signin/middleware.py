"""Keeps a session that lacks its second factor from every view but those that supply it."""

from typing import Any

from allauth.account.adapter import get_adapter
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.deprecation import MiddlewareMixin

from stardust_mcp.signin.sessions import NEXT_AFTER_ENROLMENT, Missing, what_is_missing

_ENDING_THE_SESSION = {"admin:logout", "account_login", "sso_start", "sso_callback"}
_SUPPLYING = {
    Missing.ENROLMENT: {"mfa_index", "mfa_activate_totp", "mfa_add_webauthn", "account_reauthenticate"},
    Missing.SECOND_FACTOR: {"mfa_reauthenticate", "mfa_reauthenticate_webauthn"},
}


class SecondFactorMiddleware(MiddlewareMixin):
    def process_view(self, request: HttpRequest, *_: Any) -> HttpResponse | None:
        if settings.SESSION_COOKIE_NAME not in request.COOKIES:  # or the API's replies would vary by cookie
            return None
        missing, match = what_is_missing(request), request.resolver_match
        if not missing or (match and match.view_name in _ENDING_THE_SESSION | _SUPPLYING[missing]):
            return None
        if "HX-Request" in request.headers:  # a part of a page, which reloads as a whole
            return HttpResponse(status=401, headers={"HX-Refresh": "true"})
        next_url = request.get_full_path()
        if request.method not in ("GET", "HEAD"):
            messages.warning(request, "Nothing was done, since that needs a second factor. Send it again afterwards.")
            next_url = settings.LOGIN_REDIRECT_URL
        if missing is Missing.SECOND_FACTOR:
            return redirect_to_login(next_url, get_adapter().get_reauthentication_methods(request.user)[0]["url"])
        request.session[NEXT_AFTER_ENROLMENT] = next_url
        return redirect("mfa_index")
