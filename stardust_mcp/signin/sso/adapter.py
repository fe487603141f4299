"""Where allauth hands a single sign-on over to us."""

from typing import Any

from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.models import SocialLogin
from django.http import HttpRequest

from stardust_mcp.signin.sso import users
from stardust_mcp.signin.sso.errors import ProviderError, SsoError, quoted
from stardust_mcp.signin.sso.provider import Login, Provider


class SocialAccountAdapter(DefaultSocialAccountAdapter):
    def get_provider(self, request: HttpRequest, provider: str, client_id: str | None = None) -> Provider:
        """There is one, from the settings. No row in allauth's tables can add another."""
        return Provider(request)

    def pre_social_login(self, request: HttpRequest, sociallogin: SocialLogin) -> None:
        """The user exists after this, or was refused, so allauth never gets to its sign-up."""
        assert isinstance(sociallogin, Login)
        sociallogin.account = users.admit(request, sociallogin.identity)
        sociallogin.user = sociallogin.account.user
        # Or allauth would keep them in the session.
        sociallogin.token = None
        sociallogin.state.pop("id_token", None)

    def on_authentication_error(
        self, request: HttpRequest, provider: Any, error: Any = None, exception: Any = None, extra_context: Any = None
    ) -> None:
        if "state" not in extra_context:
            raise SsoError(
                "This sign-in was not started in this browser at this address, was used already, "
                "or took more than 10 minutes. Start again."
            )
        if exception:
            raise SsoError(f"The sign-in was interrupted: {quoted(exception)}")
        code, description = request.GET.get("error", "no code"), request.GET.get("error_description")
        answer = quoted(f"{code}: {description}" if description else code)
        if code == "access_denied":
            raise SsoError(f"The sign-in was cancelled, or denied by the provider ({answer}).")
        raise ProviderError(f"The provider turned the request down ({answer}).")
