"""What the routes that a client posts to have in common."""

import logging
from collections.abc import Callable
from functools import wraps

from django.db import Error as DatabaseError
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

MAX_BODY_BYTES = 16 * 1024

View = Callable[[HttpRequest], HttpResponseBase]

log = logging.getLogger(__name__)


def client_endpoint(view: View) -> View:
    @csrf_exempt
    @require_POST
    @wraps(view)
    def guarded(request: HttpRequest) -> HttpResponseBase:
        if int(request.META.get("CONTENT_LENGTH") or 0) > MAX_BODY_BYTES:
            return refusal("invalid_request", f"The body is larger than {MAX_BODY_BYTES} bytes.", 413)
        try:
            response = view(request)
        except DatabaseError as error:
            log.error("A request to %s was refused, since the database failed: %s", request.path, error)
            response = refusal("temporarily_unavailable", "The server's database is unavailable.", 503)
        response["Cache-Control"] = "no-store"
        return response

    return guarded


def with_form(view: View) -> View:
    """Refuses what oauthlib or the database would fail on."""

    @wraps(view)
    def guarded(request: HttpRequest) -> HttpResponseBase:
        if request.content_type != "application/x-www-form-urlencoded" or request.META.get("QUERY_STRING"):
            return refusal("invalid_request", "Send the parameters in the body, as application/x-www-form-urlencoded.")
        texts = [value for _, values in request.POST.lists() for value in values]
        texts.append(request.headers.get("Authorization", ""))
        if not all(text.isascii() and text.isprintable() for text in texts):
            return refusal("invalid_request", "A parameter has a character that is not printable ASCII.")
        return view(request)

    return guarded


def refusal(code: str, description: str, status: int = 400) -> HttpResponse:
    return JsonResponse({"error": code, "error_description": description}, status=status)
