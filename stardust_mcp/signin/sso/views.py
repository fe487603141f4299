"""The two steps of a single sign-on: leaving for the provider, and coming back."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps

from django.conf import settings
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from stardust_mcp.audit.attempts import count_failure
from stardust_mcp.core.addresses import caller_address
from stardust_mcp.protocol.failures import Busy
from stardust_mcp.remote.slots import Slots
from stardust_mcp.signin.sso.errors import ProviderError, Refused, SsoError

View = Callable[[HttpRequest], HttpResponse]

_NEXT = "sso_next"  # in the session, so that a second try from the error page ends at the same page

log = logging.getLogger(__name__)


@contextmanager
def _provider_slot() -> Iterator[None]:
    """A provider that hangs must not take the threads of /mcp. Not a waiting slot: agents may hold all of those."""
    count = max(1, (settings.STARDUST_THREADS - settings.STARDUST_MAX_WAITING) // 2)
    try:
        with Slots(settings.STARDUST_RUNTIME_DIR / "sso", "provider", count).hold():
            yield
    except Busy:
        raise ProviderError(f"{count} sign-ins are waiting for the provider already. Try again shortly.") from None


def _showing_errors(view: View) -> View:
    @wraps(view)
    def guarded(request: HttpRequest) -> HttpResponse:
        if not settings.STARDUST_OIDC_ISSUER:
            raise Http404
        try:
            with _provider_slot():
                return view(request)
        except SsoError as error:
            if isinstance(error, ProviderError):
                log.warning("%s: %s", error.title, error)
            if not isinstance(error, Refused):  # which has a row of its own, with the person's name
                count_failure(caller_address(request), f"{error.title}.")
            context = {"title": error.title, "reason": str(error), "next": request.session.get(_NEXT)}
            return render(request, "signin/sso_error.html", context, status=error.status)

    return never_cache(guarded)


@_showing_errors
def start(request: HttpRequest) -> HttpResponse:
    from stardust_mcp.signin.sso.provider import Provider  # here, since it would slow the start of every command

    if request.method != "POST":  # a bookmark of the error page
        return redirect("admin:login")
    next_url = request.POST.get("next", "")
    if not url_has_allowed_host_and_scheme(next_url, request.get_host(), request.is_secure()):
        next_url = ""
    request.session[_NEXT] = next_url
    response: HttpResponse = Provider(request).redirect(request, process="login", next_url=next_url)
    return response


@require_GET
@_showing_errors
def callback(request: HttpRequest) -> HttpResponse:
    from allauth.socialaccount.providers.oauth2.views import OAuth2CallbackView

    from stardust_mcp.signin.sso.provider import Provider

    response: HttpResponse = OAuth2CallbackView.adapter_view(Provider(request).flow)(request)
    return response
