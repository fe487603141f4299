"""Whether a delivery comes from someone who has the pipeline's secret, in each of the ways that forges show it."""

import base64
import hmac
import re
import time

from django.http import HttpRequest

SIGNING_TOKEN = re.compile(r"whsec_([A-Za-z0-9+/]{43}=)")  # GitLab's, of 32 bytes
MAX_AGE_SECONDS = 300

_SIGNATURE_HEADERS = ("X-Hub-Signature-256", "X-Gitea-Signature", "X-Forgejo-Signature")


def is_authentic(request: HttpRequest, body: bytes, secret: str) -> bool:
    if not secret:
        return False
    return (
        _has_body_signature(request, body, secret)
        or _is_same(request.headers.get("X-Gitlab-Token", ""), secret.encode())
        or _has_timed_signature(request, body, secret)
    )


def first_header(request: HttpRequest, names: tuple[str, ...]) -> str:
    return next((request.headers[name] for name in names if name in request.headers), "").strip().lower()


def _has_body_signature(request: HttpRequest, body: bytes, secret: str) -> bool:
    """GitHub's, Gitea's and Forgejo's."""
    given = first_header(request, _SIGNATURE_HEADERS).removeprefix("sha256=")
    return _is_same(given, hmac.new(secret.encode(), body, "sha256").hexdigest().encode())


def _has_timed_signature(request: HttpRequest, body: bytes, secret: str) -> bool:
    """GitLab's, which follows the Standard Webhooks specification."""
    token, sent = SIGNING_TOKEN.fullmatch(secret), request.headers.get("Webhook-Timestamp", "")
    if not (token and re.fullmatch(r"[0-9]{1,12}", sent) and abs(time.time() - int(sent)) <= MAX_AGE_SECONDS):
        return False
    signed = f"{request.headers.get('Webhook-Id', '')}.{sent}.".encode(errors="replace") + body
    expected = b"v1," + base64.b64encode(hmac.digest(base64.b64decode(token[1]), signed, "sha256"))
    return any(_is_same(given, expected) for given in request.headers.get("Webhook-Signature", "").split())


def _is_same(header: str, expected: bytes) -> bool:
    return hmac.compare_digest(header.encode("latin-1", errors="replace"), expected)  # as WSGI decoded it
