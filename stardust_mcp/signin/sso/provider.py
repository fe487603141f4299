"""allauth's OpenID Connect client, set up from our settings, with an error that names the cause at each step."""

import re
from functools import cached_property
from typing import Any

from allauth.socialaccount.models import SocialAccount, SocialApp, SocialLogin, SocialToken
from allauth.socialaccount.providers.oauth2.client import OAuth2Error
from allauth.socialaccount.providers.openid_connect.provider import OpenIDConnectProvider
from allauth.socialaccount.providers.openid_connect.views import OpenIDConnectOAuth2Adapter
from django.conf import settings
from django.http import HttpRequest
from django.urls import reverse

from stardust_mcp.signin.sso import identity
from stardust_mcp.signin.sso.discovery import fetch_document, naming_failures
from stardust_mcp.signin.sso.errors import ProviderError, quoted

# Only this of the token endpoint's answer is shown: the rest could hold a token.
_ERROR_CODE = re.compile(r'"error"\s*:\s*"(\w{1,40})"')


class Login(SocialLogin):
    identity: identity.Identity


class Provider(OpenIDConnectProvider):
    pkce_enabled_default = True

    def __init__(self, request: HttpRequest) -> None:
        app = SocialApp(
            provider=self.id,
            provider_id=settings.STARDUST_OIDC_ISSUER,  # allauth knows an account by this and the subject
            client_id=settings.STARDUST_OIDC_CLIENT_ID,
            secret=settings.STARDUST_OIDC_CLIENT_SECRET,
        )
        super().__init__(request, app)
        self.flow = CodeFlow(request, self)

    def get_oauth2_adapter(self, request: HttpRequest) -> "CodeFlow":
        return self.flow

    def get_default_scope(self) -> list[str]:
        """Some providers name groups only if asked by a scope, and others refuse a scope that they do not know."""
        offered = self.flow.openid_config.get("scopes_supported") or []
        wanted = {"groups", settings.STARDUST_OIDC_GROUPS_CLAIM}
        standard = super().get_default_scope()  # type: ignore[no-untyped-call]
        return [*standard, *(scope for scope in wanted if scope in offered)]

    def sociallogin_from_response(self, request: HttpRequest, response: dict[str, Any]) -> Login:
        id_token = response["id_token"]
        person = identity.from_claims(response.get("userinfo", id_token), id_token)
        login = Login(provider=self, account=SocialAccount(provider=person.issuer, uid=person.subject))
        login.identity = person
        return login


class CodeFlow(OpenIDConnectOAuth2Adapter):
    def __init__(self, request: HttpRequest, provider: Provider) -> None:
        super().__init__(request, provider.sub_id)
        self._provider = provider

    def get_provider(self) -> Provider:
        return self._provider

    @cached_property
    def openid_config(self) -> dict[str, Any]:
        # The specification's default, which is not allauth's.
        return {"token_endpoint_auth_methods_supported": ["client_secret_basic"]} | fetch_document()

    def get_callback_url(self, request: HttpRequest, app: SocialApp) -> str:
        return request.build_absolute_uri(settings.STARDUST_URL + reverse("sso_callback"))

    def get_access_token_data(self, *args: Any, **kwargs: Any) -> Any:
        try:
            with naming_failures(self.access_token_url):
                return super().get_access_token_data(*args, **kwargs)
        except (OAuth2Error, KeyError) as error:  # the latter for an answer with no Content-Type
            code = found[1] if (found := _ERROR_CODE.search(str(error))) else "no reason given"
        if code in ("invalid_client", "unauthorized_client"):
            method = "client_secret_basic" if self.basic_auth else "client_secret_post"
            raise ProviderError(
                f"The provider does not accept this client ({code}). "
                f"Check STARDUST_OIDC_CLIENT_ID and STARDUST_OIDC_CLIENT_SECRET, and that the client may use {method}."
            )
        raise ProviderError(f"The provider gave no token for this sign-in ({code}).")

    def complete_login(self, request: HttpRequest, app: SocialApp, token: SocialToken, **kwargs: Any) -> SocialLogin:
        if not kwargs["response"].get("id_token"):
            raise ProviderError("The provider sent no ID token. Allow this client the scope 'openid'.")
        userinfo_url = self.openid_config.get("userinfo_endpoint")  # which a provider need not have
        app.settings["fetch_userinfo"] = bool(userinfo_url)
        try:
            with naming_failures(userinfo_url or self.access_token_url):
                login: SocialLogin = super().complete_login(request, app, token, **kwargs)
                return login
        except OAuth2Error as error:
            raise ProviderError(f"The provider's ID token is not valid: {quoted(error.__cause__ or error)}.") from None
