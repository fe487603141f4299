"""allauth's forms for a second factor, under the lockout."""

from allauth.core import context
from allauth.mfa.base import forms as code_forms
from allauth.mfa.models import Authenticator
from allauth.mfa.webauthn import forms as passkey_forms
from django import forms
from django.core.exceptions import ValidationError

from stardust_mcp.protocol.failures import Failed
from stardust_mcp.signin import lockout, used_codes

_PASSKEY_REFUSED = "The passkey was not accepted. Try again."


class _CodeForm(code_forms.BaseAuthenticateForm):
    code = forms.CharField(widget=forms.TextInput({"autocomplete": "one-time-code", "autofocus": True}))

    def clean_code(self) -> str:
        return lockout.attempt(context.request, self.user, self._verify, is_code=True)

    def _verify(self) -> str:
        totp = Authenticator.objects.filter(user=self.user, type=Authenticator.Type.TOTP).first()
        if totp and used_codes.is_used(totp, self.cleaned_data["code"]):
            raise ValidationError("This code has been used. Wait for the app's next one.")
        try:
            code = super().clean_code()
        except Failed as error:
            raise ValidationError(f"{error} An administrator can run `stardust-mcp user reset-mfa`.") from None
        if totp and self.authenticator == totp:
            used_codes.mark_used(totp, code)
        return code


class AuthenticateForm(_CodeForm, code_forms.AuthenticateForm):
    pass


class ReauthenticateForm(_CodeForm, code_forms.ReauthenticateForm):
    pass


class AuthenticatePasskeyForm(passkey_forms.AuthenticateWebAuthnForm):
    def clean_credential(self) -> Authenticator:
        return lockout.attempt(context.request, self.user, self._verify, is_code=False)

    def _verify(self) -> Authenticator:
        try:
            return super().clean_credential()
        except ValidationError:  # which speaks of a code
            raise ValidationError(_PASSKEY_REFUSED) from None


class ReauthenticatePasskeyForm(AuthenticatePasskeyForm):
    reauthenticated = True


class AddPasskeyForm(passkey_forms.AddWebAuthnForm):
    name = forms.CharField(required=False, max_length=100, help_text="To tell it from your others.")

    def clean(self) -> dict[str, object]:
        try:
            return super().clean()
        except ValidationError:
            raise ValidationError(_PASSKEY_REFUSED) from None
