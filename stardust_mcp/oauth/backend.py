"""What of a request reaches oauthlib."""

from django.http import HttpRequest
from oauth2_provider.oauth2_backends import OAuthLibCore

# oauthlib makes each parameter an attribute of its request, beside those that it and the toolkit set themselves.
_PARAMETERS = {
    *("grant_type", "client_id", "client_secret", "code", "code_verifier", "redirect_uri"),
    *("refresh_token", "scope", "resource", "token", "token_type_hint"),
}


class Backend(OAuthLibCore):
    def extract_body(self, request: HttpRequest) -> list[tuple[str, str]]:
        """A parameter without a value counts as left out (RFC 6749, 3.2)."""
        return [(name, value) for name, value in super().extract_body(request) if name in _PARAMETERS and value]
