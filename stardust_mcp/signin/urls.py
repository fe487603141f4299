"""Only those of allauth's routes that we offer: no sign-up, e-mail or password reset."""

from allauth.account import views as account
from allauth.mfa.base import views as mfa
from allauth.mfa.recovery_codes import views as recovery_codes
from allauth.mfa.totp import views as totp
from allauth.mfa.webauthn import views as webauthn
from django.contrib.auth.decorators import login_required
from django.urls import URLPattern, include, path, reverse_lazy

from stardust_mcp.signin.login import LoginView
from stardust_mcp.signin.pages import ReauthenticatePasskeyView, RecoveryCodesView, View, themed

_CONFIRM = "Confirm that it is you"
_remove_passkey = webauthn.RemoveWebAuthnView.as_view(success_url=reverse_lazy("mfa_index"))


def _page(route: str, view: View, name: str, title: str) -> URLPattern:
    return path(f"accounts/{route}", login_required(themed(view, title)), name=name)


urlpatterns = [
    path("admin/login/", LoginView.as_view(), name="account_login"),  # in place of Django's, at the same path
    path("accounts/sso/", include("stardust_mcp.signin.sso.urls")),
    path("accounts/2fa/authenticate/", themed(mfa.authenticate, "Second factor"), name="mfa_authenticate"),
    _page("confirm/", account.reauthenticate, "account_reauthenticate", _CONFIRM),
    _page("confirm/code/", mfa.reauthenticate, "mfa_reauthenticate", _CONFIRM),
    _page("confirm/passkey/", ReauthenticatePasskeyView.as_view(), "mfa_reauthenticate_webauthn", _CONFIRM),
    _page("2fa/", mfa.index, "mfa_index", "Second factor"),
    _page("2fa/app/add/", totp.activate_totp, "mfa_activate_totp", "Set up an authenticator app"),
    _page("2fa/app/remove/", totp.deactivate_totp, "mfa_deactivate_totp", "Remove the authenticator app"),
    _page("2fa/passkeys/add/", webauthn.add_webauthn, "mfa_add_webauthn", "Add a passkey"),
    _page("2fa/passkeys/<int:pk>/remove/", _remove_passkey, "mfa_remove_webauthn", "Remove a passkey"),
    _page("2fa/codes/", RecoveryCodesView.as_view(), "mfa_view_recovery_codes", "Recovery codes"),
    _page(
        "2fa/codes/new/", recovery_codes.generate_recovery_codes, "mfa_generate_recovery_codes", "New recovery codes"
    ),
]
