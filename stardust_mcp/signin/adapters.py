"""How allauth behaves here."""

from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.mfa.adapter import DefaultMFAAdapter
from allauth.mfa.models import Authenticator
from django.contrib import auth
from django.http import HttpRequest
from django.http.request import split_domain_port
from django.utils.http import url_has_allowed_host_and_scheme

from stardust_mcp.core import crypto
from stardust_mcp.core.addresses import caller_address
from stardust_mcp.signin import passkeys, sessions

_UNSAID = {"account/messages/logged_in.txt", "mfa/messages/recovery_codes_generated.txt"}  # the next page shows it


class AccountAdapter(DefaultAccountAdapter):
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def get_client_ip(self, request: HttpRequest) -> str:
        return caller_address(request)

    def get_login_stages(self) -> list[str]:
        return ["allauth.mfa.stages.AuthenticateStage"]

    def login(self, request: HttpRequest, user: Any) -> None:
        auth.login(request, user, backend="django.contrib.auth.backends.ModelBackend")

    def is_safe_url(self, url: str) -> bool:
        """allauth would accept any port of localhost."""
        return url_has_allowed_host_and_scheme(url, self.request.get_host(), self.request.is_secure())

    def is_reauthentication_required(self, *, app: str, **kwargs: Any) -> bool:
        """Not just after a login, nor from someone whom only the identity provider knows."""
        return not sessions.is_fresh(self.request) and bool(self.get_reauthentication_methods(self.request.user))

    def get_reauthentication_methods(self, user: Any) -> list[dict[str, str]]:
        """The first is the default. A password counts only for someone who has nothing else."""
        methods = {method["id"]: method for method in super().get_reauthentication_methods(user)}
        factors = [("mfa_reauthenticate:webauthn", "Use a passkey"), ("mfa_reauthenticate", "Use a code")]
        if passkeys.why_unavailable(self.request):
            factors.reverse()
        offered = [methods[key] | {"description": label} for key, label in factors if key in methods]
        return offered or list(methods.values())

    def add_message(
        self, request: HttpRequest, level: int, message_template: str | None = None, *args: Any, **kwargs: Any
    ) -> None:
        if message_template not in _UNSAID:
            super().add_message(request, level, message_template, *args, **kwargs)


class MFAAdapter(DefaultMFAAdapter):
    """Ciphertext lies in `Authenticator.data`: under "secret" for TOTP, and under "seed" for recovery codes.

    A passkey's row holds only its public key.
    """

    def get_totp_issuer(self) -> str:
        return f"Stardust MCP at {split_domain_port(self.request.get_host())[0].replace(':', '')}"

    def generate_authenticator_name(self, user: Any, type: Authenticator.Type) -> str:
        return f"Passkey {Authenticator.objects.filter(user=user, type=type).count() + 1}"

    def encrypt(self, text: str) -> str:
        return crypto.encrypt(text)

    def decrypt(self, encrypted_text: str) -> str:
        return crypto.decrypt(encrypted_text)
