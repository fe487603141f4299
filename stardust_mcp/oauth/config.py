"""The toolkit's settings. Imported by ours, so it needs no app to be loaded."""

import re
from datetime import timedelta
from typing import Any

from django.core.exceptions import ImproperlyConfigured

ENDPOINT_PATH = "/mcp/oauth"
ISSUER_PATH = "/o"
SCOPE, OFFLINE_SCOPE = "mcp", "offline_access"
GRANT_TYPES = ["authorization_code", "refresh_token"]
AUTH_METHODS = ["none", "client_secret_basic", "client_secret_post"]
# The windows of one client share a refresh token, and each uses it. So a used one works for this much longer.
REFRESH_GRACE = timedelta(hours=1)

# What `check --deploy` says of two choices: no reuse detection, and http, which we take on loopback only.
SILENCED_CHECKS = ["oauth2_provider.W007", "oauth2_provider.W008"]

_APP_SCHEMES = ["cursor", "vscode", "vscode-insiders"]
_RUN_BY_BROWSERS = ("javascript", "vbscript", "data", "blob", "file", "about")


def canonical(url: str) -> str:
    """One spelling of our own URLs, which clients compare as text after they have parsed them."""
    return re.sub(r"^(?:(https://[^/]+):443|(http://[^/]+):80)(?=/|$)", r"\1\2", url.lower().rstrip("/"))


def toolkit_settings(url: str, more_schemes: list[str], *, fetches_documents: bool) -> dict[str, Any]:
    for scheme in more_schemes:
        if not re.fullmatch(r"[a-z][a-z0-9+.-]*", scheme) or scheme in _RUN_BY_BROWSERS:
            raise ImproperlyConfigured(f"STARDUST_OAUTH_SCHEMES: {scheme!r} is not an app's scheme, such as cursor.")
    return {
        "OIDC_ISS_ENDPOINT": url and canonical(url) + ISSUER_PATH,  # without it, the request's own host
        "OAUTH2_SERVER_CLASS": "oauthlib.oauth2.WebApplicationServer",  # has no grants but our two
        "OAUTH2_BACKEND_CLASS": "stardust_mcp.oauth.backend.Backend",
        "OAUTH2_VALIDATOR_CLASS": "stardust_mcp.oauth.validator.Validator",
        "OAUTH2_RESPONSE_TYPES_SUPPORTED": ["code"],
        "OAUTH2_GRANT_TYPES_SUPPORTED": GRANT_TYPES,
        "OAUTH2_TOKEN_ENDPOINT_AUTH_METHODS_SUPPORTED": AUTH_METHODS,
        "OAUTH2_PROTECTED_RESOURCE_NAME": "Stardust MCP",
        "SCOPES": {SCOPE: "What the person allows", OFFLINE_SCOPE: "Some clients refresh only if this is listed"},
        "DEFAULT_SCOPES": [SCOPE],
        "ACCESS_TOKEN_GENERATOR": "stardust_mcp.oauth.validator.new_access_token",
        "REFRESH_TOKEN_GENERATOR": "stardust_mcp.oauth.validator.new_refresh_token",
        "AUTHORIZATION_CODE_EXPIRE_SECONDS": 300,
        "ACCESS_TOKEN_EXPIRE_SECONDS": 24 * 3600,  # every call checks the token's row anyway
        "ALLOWED_REDIRECT_URI_SCHEMES": ["https", "http", *_APP_SCHEMES, *more_schemes],
        "ALLOW_LOCALHOST_LOOPBACK": True,
        "DCR_ENABLED": True,
        "CIMD_ENABLED": fetches_documents,
        "CIMD_METADATA_FETCHER": "stardust_mcp.oauth.documents.Fetcher",
        "CIMD_REGISTRATION_PERMISSION_CLASSES": ["stardust_mcp.oauth.documents.OnlyForConsent"],
        "COMPLIANT_BCP_RFC9700_IMPLICIT_GRANT": True,
        "COMPLIANT_BCP_RFC9700_PASSWORD_GRANT": True,
        "COMPLIANT_BCP_RFC9700_PKCE_METHOD": True,
        "COMPLIANT_BCP_RFC9700_ACCESS_TOKEN_TRANSPORT": True,
        "COMPLIANT_BCP_RFC9700_AUTHZ_RESPONSE_ISS": True,
        "COMPLIANT_BCP_RFC9700_TOKEN_STORAGE": True,
    }
