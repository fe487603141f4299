"""What `doctor` says about single sign-on."""

from typing import Literal

from allauth.socialaccount.models import SocialAccount
from django.conf import settings
from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.contrib.auth.models import User
from django.urls import reverse

from stardust_mcp.signin.sso.errors import ProviderError


def single_sign_on() -> tuple[Literal["ok", "warning", "failure"], str]:
    from stardust_mcp.signin.sso.discovery import fetch_document  # here, since `requests` is slow to import

    issuer = settings.STARDUST_OIDC_ISSUER
    warnings = []
    former = SocialAccount.objects.filter(user__is_active=True).exclude(provider=issuer).order_by("user__username")
    if names := list(former.values_list("user__username", flat=True)):
        warnings.append(
            f"{len(names)} users of a former issuer, such as {', '.join(names[:5])}, cannot sign in, "
            "but their tokens still work. Deactivate them."
        )
    if not issuer:
        return "warning" if warnings else "ok", " ".join(["It is not set up.", *warnings])

    base = settings.STARDUST_URL or "http://HOST:PORT"
    register = f"The redirect URI to register is {base}{reverse('sso_callback')}"
    try:
        document = fetch_document()
    except ProviderError as error:
        return "failure", f"{error} {register}"
    if "S256" not in (document.get("code_challenge_methods_supported") or ["S256"]):
        warnings.append("The provider does not offer PKCE with S256.")
    superusers = User.objects.filter(is_superuser=True, is_staff=True, is_active=True)
    if not superusers.exclude(password__startswith=UNUSABLE_PASSWORD_PREFIX).exists():
        warnings.append("No local superuser could log in while the provider is down. Run `createsuperuser`.")
    found = f"The discovery document of {issuer} is in order; only a sign-in tests the client's id and secret."
    return "warning" if warnings else "ok", " ".join([*warnings, found, register])
