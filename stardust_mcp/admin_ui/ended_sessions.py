"""What a page that is still open gets, once its session has ended."""

from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.views import csrf


def back_through_login(request: HttpRequest) -> HttpResponse | None:
    """None where Django's own answer is right."""
    match = request.resolver_match
    if request.user.is_authenticated or not match or match.app_name != "admin" or match.url_name in ("login", "logout"):
        return None
    if "HX-Request" in request.headers:  # or the part that refreshes itself would vanish
        return HttpResponse(status=401, headers={"HX-Refresh": "true"})
    if request.method != "POST":
        return None
    messages.warning(request, "Your session had ended, so nothing was done. Log in, and send it again.")
    page_of_button = getattr(match.func, "page_of_button", None)  # a button's own URL takes no GET
    return redirect_to_login(page_of_button(**match.kwargs) if page_of_button else request.get_full_path())


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    """The CSRF cookie may have gone with the session's."""
    return back_through_login(request) or csrf.csrf_failure(request, reason)
