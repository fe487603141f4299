"""allauth's pages in the admin's theme."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from allauth.mfa.recovery_codes.views import ViewRecoveryCodesView
from allauth.mfa.webauthn.views import ReauthenticateWebAuthnView
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import reverse
from django.views.decorators.cache import never_cache

from stardust_mcp.admin_ui.theme import apply_theme
from stardust_mcp.signin import passkeys
from stardust_mcp.signin.sessions import NEXT_AFTER_ENROLMENT, Missing, what_is_missing

View = Callable[..., Any]


def themed(view: View, title: str) -> View:
    """The templates extend `layout`, which has the admin's sidebar only for a session that may open the admin."""

    @wraps(view)
    def themed_view(request: HttpRequest, **kwargs: Any) -> Any:
        response = view(request, **kwargs)
        if isinstance(response, TemplateResponse) and (context := response.context_data) is not None:
            missing = what_is_missing(request)
            is_inside = not missing and admin.site.has_permission(request)
            if is_inside:
                context.update(admin.site.each_context(request))
            context.pop("object", None)  # the theme would link to its model's list, which the admin does not have
            context.setdefault("title", title)  # unless the reply is that of a request which was resumed
            context.update(
                layout="ui/page.html" if is_inside else "signin/outside.html",
                must_enrol=missing is Missing.ENROLMENT,
                why_no_passkeys=passkeys.why_unavailable(request),
            )
            if form := context.get("form"):
                apply_theme(form)
        return response

    return never_cache(themed_view)


def user_menu(request: HttpRequest) -> list[dict[str, str]]:
    user: Any = request.user
    links = [{"title": "Second factor", "link": reverse("mfa_index")}]
    if user.is_authenticated and user.has_usable_password():
        links.insert(0, {"title": "Change password", "link": reverse("admin:password_change")})
    return links


class RecoveryCodesView(ViewRecoveryCodesView):
    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        context = super().get_context_data(**kwargs)
        return context | {
            "codes": "\n".join(context["unused_codes"]),
            "next_url": self.request.session.pop(NEXT_AFTER_ENROLMENT, reverse("mfa_index")),
        }


class ReauthenticatePasskeyView(ReauthenticateWebAuthnView):
    def form_invalid(self, form: Any) -> HttpResponse:
        """allauth's leads to the login page. Showing the form again would verify, and count, it twice."""
        messages.error(self.request, form.errors["credential"][0])
        return redirect(self.request.get_full_path())
