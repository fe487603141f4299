"""Checks the STARDUST_OIDC_* variables. Django's settings import this, so it imports no model."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

MAX_ISSUER_LENGTH = 200  # of allauth's column


def validate(issuer: str, client_id: str, client_secret: str, admin_group: str) -> None:
    required = {
        "STARDUST_OIDC_ISSUER": issuer,
        "STARDUST_OIDC_CLIENT_ID": client_id,
        "STARDUST_OIDC_CLIENT_SECRET": client_secret,
    }
    if not (any(required.values()) or admin_group):
        return
    if missing := [name for name, value in required.items() if not value]:
        raise ImproperlyConfigured(f"Single sign-on also needs {' and '.join(missing)}.")
    if "@" in issuer:  # it is shown on error pages
        raise ImproperlyConfigured("STARDUST_OIDC_ISSUER must not hold a user name or password.")
    if not is_protected(issuer) or len(issuer) > MAX_ISSUER_LENGTH or set(issuer) & set("?#"):
        raise ImproperlyConfigured(
            f"STARDUST_OIDC_ISSUER must be an https URL (http only on loopback) of at most {MAX_ISSUER_LENGTH} "
            f"characters with no query, not {issuer!r}."
        )
    if "/.well-known/" in issuer:
        raise ImproperlyConfigured("STARDUST_OIDC_ISSUER must end before /.well-known/.")


def is_protected(url: str) -> bool:
    """True for https, and for http that stays on this machine."""
    try:
        parts = urlsplit(url)
        if parts.scheme == "http":
            return parts.hostname == "localhost" or ip_address(parts.hostname or "").is_loopback
    except ValueError:
        return False
    return parts.scheme == "https" and bool(parts.hostname)
